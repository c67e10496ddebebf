// The mixes of llama-quantize build 9222, as one table.
#include "recipe/mixes.h"

#include "base/numbers.h"
#include "base/text.h"

typedef enum { ALL, FIRST_TWO, FIRST_FOUR, FIRST_SIXTEENTH, FIRST_EIGHTH, ENDS_AND_THIRDS } Layers;

typedef struct {
    Role role;
    uint64_t mixes;
    TensorType type;
    unsigned conditions;
    Layers layers;
} MixRule;

#define M(name) ((uint64_t)1 << MIX_##name)
#define EVERY_MIX UINT64_MAX
#define BASE_TYPE TYPE_COUNT
#define IQ4_MIXES (M(IQ4_NL) | M(IQ4_XS))

// The first rule that applies wins.
static const MixRule rules[] = {
    {ROLE_OUTPUT, M(Q8_0), TYPE_Q8_0},
    {ROLE_OUTPUT, EVERY_MIX, TYPE_Q8_0, WHEN_FALCON},
    {ROLE_OUTPUT, EVERY_MIX, TYPE_Q8_0, WHEN_ODD_ROWS},
    {ROLE_OUTPUT, EVERY_MIX, TYPE_Q6_K},

    {ROLE_VALUE, EVERY_MIX, TYPE_Q8_0, WHEN_EIGHT_EXPERTS},
    {ROLE_VALUE, M(Q2_K) | M(Q2_K_S), TYPE_Q4_K, WHEN_GROUPED_QUERY},
    {ROLE_VALUE, M(Q2_K), TYPE_Q3_K},
    {ROLE_VALUE, IQ4_MIXES, TYPE_Q5_K, WHEN_GROUPED_QUERY},
    {ROLE_VALUE, M(Q3_K_M), TYPE_Q5_K, .layers = FIRST_TWO},
    {ROLE_VALUE, M(Q3_K_M), TYPE_Q4_K},
    {ROLE_VALUE, M(Q3_K_L), TYPE_Q5_K},
    {ROLE_VALUE, M(Q4_K_S), TYPE_Q5_K, .layers = FIRST_FOUR},
    {ROLE_VALUE, M(Q4_K_M) | M(Q5_K_M), TYPE_Q6_K, .layers = ENDS_AND_THIRDS},

    {ROLE_KEY, EVERY_MIX, TYPE_Q8_0, WHEN_EIGHT_EXPERTS},

    {ROLE_DOWN, M(Q3_K_M), TYPE_Q5_K, .layers = FIRST_SIXTEENTH},
    {ROLE_DOWN, M(Q3_K_M), TYPE_Q4_K, WHEN_FALCON, ENDS_AND_THIRDS},
    {ROLE_DOWN, M(Q3_K_M), TYPE_Q3_K, WHEN_FALCON},
    {ROLE_DOWN, M(Q4_K_M), TYPE_Q6_K, WHEN_FALCON, FIRST_SIXTEENTH},
    {ROLE_DOWN, M(Q4_K_M), TYPE_Q5_K, WHEN_FALCON, ENDS_AND_THIRDS},
    {ROLE_DOWN, M(Q3_K_L) | M(Q4_K_S), TYPE_Q4_K, WHEN_FALCON},
    {ROLE_DOWN, M(Q2_K_S), TYPE_Q4_K, .layers = FIRST_EIGHTH},
    {ROLE_DOWN, M(Q4_K_S), TYPE_Q5_K, .layers = FIRST_EIGHTH},
    {ROLE_DOWN, IQ4_MIXES, TYPE_Q5_K, WHEN_NO_IMATRIX, FIRST_EIGHTH},
    {ROLE_DOWN, M(Q4_0), TYPE_Q4_1, WHEN_IMATRIX, FIRST_EIGHTH},
    {ROLE_DOWN, M(Q5_0), TYPE_Q5_1, WHEN_IMATRIX, FIRST_EIGHTH},
    {ROLE_DOWN, M(Q2_K), TYPE_Q3_K},
    {ROLE_DOWN, M(Q3_K_M), TYPE_Q4_K},
    {ROLE_DOWN, M(Q3_K_L), TYPE_Q5_K},
    {ROLE_DOWN, M(Q4_K_M) | M(Q5_K_M), TYPE_Q6_K, .layers = ENDS_AND_THIRDS},

    {ROLE_ATTENTION_OUTPUT, M(Q3_K_L), TYPE_Q4_K, WHEN_FALCON},
    {ROLE_ATTENTION_OUTPUT, EVERY_MIX, BASE_TYPE, WHEN_FALCON},
    {ROLE_ATTENTION_OUTPUT, M(Q2_K) | M(Q3_K_S) | M(Q3_K_M) | M(Q4_K_S) | M(Q4_K_M) | IQ4_MIXES, TYPE_Q5_K,
     WHEN_EIGHT_EXPERTS},
    {ROLE_ATTENTION_OUTPUT, EVERY_MIX, BASE_TYPE, WHEN_EIGHT_EXPERTS},
    {ROLE_ATTENTION_OUTPUT, M(Q2_K), TYPE_Q3_K},
    {ROLE_ATTENTION_OUTPUT, M(Q3_K_M), TYPE_Q4_K},
    {ROLE_ATTENTION_OUTPUT, M(Q3_K_L), TYPE_Q5_K},
};

static bool in_layers(Layers layers, uint64_t position, uint64_t count) {
    const uint64_t eighth = count / 8;
    switch (layers) {
    case FIRST_TWO:
        return position < 2;
    case FIRST_FOUR:
        return position < 4;
    case FIRST_SIXTEENTH:
        return position < count / 16;
    case FIRST_EIGHTH:
        return position < eighth;
    case ENDS_AND_THIRDS:
        return position < eighth || position >= 7 * count / 8 || (position - eighth) % 3 == 2;
    default:
        return true;
    }
}

static const char *describe(Arena *arena, const MixRule *rule, Error *error) {
    static const char *const layer_texts[] = {
        [ALL] = "",
        [FIRST_TWO] = ", first two layers",
        [FIRST_FOUR] = ", first four layers",
        [FIRST_SIXTEENTH] = ", first sixteenth of the layers",
        [FIRST_EIGHTH] = ", first eighth of the layers",
        [ENDS_AND_THIRDS] = ", outer and every third layer",
    };
    static const char *const condition_texts[] = {", grouped-query", ", eight experts",   ", falcon",  ", 70B",
                                                  ", with imatrix",  ", without imatrix", ", odd rows"};
    const char *condition = rule->conditions ? condition_texts[__builtin_ctz(rule->conditions)] : "";
    return arena_format(arena, error, "preset: %s%s%s", role_name(rule->role), layer_texts[rule->layers], condition);
}

bool mix_choose(Arena *arena, const Preset *preset, Situation situation, TypeChoice *choice, Error *error) {
    *choice = (TypeChoice){preset->base, "preset"};
    for (const MixRule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (rule->role != situation.role || !(rule->mixes >> preset->mix & 1) ||
            (rule->conditions & ~situation.conditions) || !in_layers(rule->layers, situation.position, situation.count))
            continue;
        if (rule->type != BASE_TYPE)
            *choice = (TypeChoice){rule->type, describe(arena, rule, error)};
        break;
    }
    if (situation.role == ROLE_VALUE && (situation.conditions & WHEN_70B) &&
        (choice->type == TYPE_Q3_K || choice->type == TYPE_Q4_K))
        *choice = (TypeChoice){TYPE_Q5_K, "preset: attn_v, 70B"};
    return choice->reason != NULL;
}

// llama.cpp classes models by their layer count.
static bool is_70b(const Model *model, bool shares_kv_heads) {
    const char *architecture = model_architecture(model);
    TRY(model_number(model, "block_count", 0) == 80);
    if (text_equals(architecture, "llama") || text_equals(architecture, "llama-embed"))
        return shares_kv_heads && model_number(model, "expert_count", 0) != 8;
    const char *const others[] = {"qwen2", "qwen2vl", "deci", "olmo"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (text_equals(architecture, others[i]))
            return true;
    return false;
}

unsigned model_conditions(const Model *model) {
    const uint64_t heads = model_number(model, "attention.head_count", 0);
    const uint64_t kv_heads = model_number(model, "attention.head_count_kv", heads);
    return (kv_heads && heads / kv_heads >= 4 ? WHEN_GROUPED_QUERY : 0U) |
           (model_number(model, "expert_count", 0) == 8 ? WHEN_EIGHT_EXPERTS : 0U) |
           (text_equals(model_architecture(model), "falcon") ? WHEN_FALCON : 0U) |
           (is_70b(model, heads != kv_heads) ? WHEN_70B : 0U);
}

TensorType type_for_rows(TensorType wanted, uint64_t columns) {
    static const TensorType narrower_blocks[TYPE_COUNT] = {
        [TYPE_Q2_K] = TYPE_Q4_0, [TYPE_Q3_K] = TYPE_Q4_0, [TYPE_Q4_K] = TYPE_Q5_0,
        [TYPE_Q5_K] = TYPE_Q5_1, [TYPE_Q6_K] = TYPE_Q8_0, [TYPE_IQ4_XS] = TYPE_IQ4_NL,
    };
    if (type_fits(wanted, columns))
        return wanted;
    const TensorType narrower = narrower_blocks[wanted];
    return type_is_quantized(narrower) && type_fits(narrower, columns) ? narrower : TYPE_F16;
}
