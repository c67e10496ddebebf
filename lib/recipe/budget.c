// Weighs llama.cpp's time against the KL divergence. With D and T those of the best choice regardless of time, a type
// costs its divergence plus price * D * time / T. So the price is the share of D that a share of T is worth.
#include "recipe/budget.h"

#include "base/numbers.h"
#include "recipe/run_time.h"

#define HIGHEST_TIME_PRICE 0.25
#define MOST_DIVERGENCE 1.02 // as a multiple of D; the price is lowered until this holds

enum { PRICE_TRIALS = 5 };

typedef struct {
    Knapsack sack;
    Budget *budget;
    const WeightsUsed *used;
    TypeDivergences *priced;
    TensorType *faster;
} Trade;

static double total_time(const Trade *trade, const TensorType *types) {
    double total = 0;
    for (size_t i = 0; i < trade->sack.count; i++)
        total += run_time(trade->used[i], types[i]);
    return total;
}

// Leaves its choice in `faster`, and returns that choice's divergence.
static double choose_at_price(const Trade *trade, double per_picosecond) {
    const TypeDivergences *divergences = trade->budget->divergences;
    const size_t count = trade->sack.count;
    for (size_t i = 0; i < count; i++)
        for (TensorType type = 0; type < TYPE_COUNT; type++)
            trade->priced[i].of_type[type] =
                (float)(divergences[i].of_type[type] + per_picosecond * run_time(trade->used[i], type));

    Knapsack sack = trade->sack;
    sack.costs = trade->priced;
    knapsack_solve(&sack, trade->budget->bytes, trade->faster); // it fits, since the sizes are the same
    return knapsack_total(divergences, trade->faster, count);
}

// Bisects for the highest price that keeps the divergence within its limit.
static void trade_for_time(const Trade *trade, TensorType *types) {
    const double least_divergence = trade->budget->divergence;
    const double time = total_time(trade, types);
    if (!(least_divergence > 0 && time > 0))
        return;

    double low = 0, high = HIGHEST_TIME_PRICE, price = high;
    for (int trial = 0; trial < PRICE_TRIALS && low < high; trial++) {
        const double divergence = choose_at_price(trade, price * least_divergence / time);
        if (divergence > MOST_DIVERGENCE * least_divergence) {
            high = price;
        } else {
            low = price;
            trade->budget->divergence = divergence;
            memcpy(types, trade->faster, trade->sack.count * sizeof *types);
        }
        price = (low + high) / 2;
    }
}

static const TypeSizes *padded_sizes(Arena *arena, const Model *model, Error *error) {
    uint64_t alignment = 0;
    TRY(metadata_alignment(&model->metadata, &alignment, error));
    TypeSizes *sizes = ARENA_NEW(arena, TypeSizes, model->tensors.count, error);
    TRY(sizes);

    for (size_t i = 0; i < model->tensors.count; i++)
        for (TensorType type = 0; type < TYPE_COUNT; type++)
            if (type_name(type))
                sizes[i].of_type[type] =
                    align_up(type_bytes(type, tensor_weights(model->tensors.items[i].data)), alignment);
    return sizes;
}

bool budget_choose(Arena *arena, const Model *model, Budget *budget, TensorType *types, Error *error) {
    const size_t count = model->tensors.count;
    Trade trade = {.sack = {.count = count, .costs = budget->divergences}, .budget = budget};
    TRY(trade.sack.sizes = padded_sizes(arena, model, error));
    TRY(trade.sack.fixed = (TensorType *)arena_copy(arena, types, count * sizeof *types, error));
    TRY(trade.sack.trial = ARENA_NEW(arena, TensorType, count, error));
    TRY(trade.faster = ARENA_NEW(arena, TensorType, count, error));
    TRY(trade.priced = ARENA_NEW(arena, TypeDivergences, count, error));
    TRY(trade.used = weights_used(arena, model, error));

    budget->exceeded = !knapsack_solve(&trade.sack, budget->bytes, types);
    budget->divergence = knapsack_total(budget->divergences, types, count);
    if (!budget->exceeded)
        trade_for_time(&trade, types);
    return true;
}
