// llama.cpp's time for each weight, and the weights that a token meets.
#include "recipe/run_time.h"

#include "base/numbers.h"
#include "model/roles.h"

#include <math.h>

// Picoseconds on one x86 core, from bench/type_times.py. Only their ratios matter.
static const struct {
    double in_prompt, in_generation;
} times[TYPE_COUNT] = {
    [TYPE_IQ1_S] = {57, 59}, [TYPE_IQ1_M] = {50, 50},  [TYPE_IQ2_XXS] = {56, 55}, [TYPE_IQ2_XS] = {54, 55},
    [TYPE_IQ2_S] = {58, 58}, [TYPE_Q2_K] = {14, 25},   [TYPE_IQ3_XXS] = {84, 85}, [TYPE_IQ3_S] = {103, 103},
    [TYPE_Q3_K] = {36, 37},  [TYPE_IQ4_XS] = {38, 38}, [TYPE_IQ4_NL] = {9, 28},   [TYPE_Q4_0] = {9, 29},
    [TYPE_Q4_K] = {10, 27},  [TYPE_Q4_1] = {43, 44},   [TYPE_Q5_0] = {23, 45},    [TYPE_Q5_K] = {38, 40},
    [TYPE_Q5_1] = {47, 49},  [TYPE_Q6_K] = {28, 34},   [TYPE_Q8_0] = {17, 44},    [TYPE_F16] = {14, 75},
    [TYPE_BF16] = {8, 65},
};

// An embedding is only looked up, and a prompt needs the logits of just its last token.
static WeightsUsed used_of_tensor(const ModelTensor *tensor, bool tied, double expert_share) {
    const double weights = (double)tensor_weights(tensor->data);
    const Role role = role_of(tensor->name);
    if (role == ROLE_OUTPUT || (tied && text_equals(tensor->name, EMBEDDING_TENSOR)))
        return (WeightsUsed){.in_generation = weights};
    if (role == ROLE_EMBEDDING)
        return (WeightsUsed){0};

    const double used = strstr(tensor->name, "_exps") ? expert_share * weights : weights;
    return (WeightsUsed){.in_prompt = used, .in_generation = used};
}

WeightsUsed *weights_used(Arena *arena, const Model *model, Error *error) {
    WeightsUsed *used = ARENA_NEW(arena, WeightsUsed, model->tensors.count, error);
    TRY(used);
    bool tied = true;
    for (size_t i = 0; i < model->tensors.count; i++)
        tied &= role_of(model->tensors.items[i].name) != ROLE_OUTPUT;

    const uint64_t experts = max_u64(model_number(model, "expert_count", 1), 1);
    const double expert_share = fmin((double)model_number(model, "expert_used_count", experts) / (double)experts, 1);
    for (size_t i = 0; i < model->tensors.count; i++)
        used[i] = used_of_tensor(&model->tensors.items[i], tied, expert_share);
    return used;
}

double run_time(WeightsUsed used, TensorType type) {
    return used.in_prompt * times[type].in_prompt + used.in_generation * times[type].in_generation;
}
