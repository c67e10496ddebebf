// A knapsack with one choice for each tensor: a price for bytes finds nearly all of it, and single upgrades the rest.
#include "recipe/knapsack.h"

#include <math.h>
#include <string.h>

// The price is a Lagrange multiplier, the cost of a byte. Bisection finds it between these powers of two.
enum { LOWEST_PRICE = -150, HIGHEST_PRICE = 100, HALVINGS = 64, MAX_UPGRADES = 256 };

static uint64_t bytes_as(const Knapsack *sack, size_t tensor, TensorType type) {
    return sack->sizes[tensor].of_type[type];
}

// Gives each tensor the type with the least cost plus the price of its bytes, and returns their total.
static uint64_t choose_at(const Knapsack *sack, double price) {
    uint64_t total = 0;
    for (size_t i = 0; i < sack->count; i++) {
        double least = INFINITY;
        for (TensorType type = 0; sack->fixed[i] == ANY_TYPE && type < TYPE_COUNT; type++) {
            const double cost = sack->costs[i].of_type[type];
            const double priced = isfinite(cost) ? cost + price * (double)bytes_as(sack, i, type) : INFINITY;
            if (priced < least) {
                sack->trial[i] = type;
                least = priced;
            }
        }
        total += bytes_as(sack, i, sack->trial[i]);
    }
    return total;
}

// Makes the change that gains most for each byte, of those that fit. False if there is none.
static bool upgrade(const Knapsack *sack, uint64_t *spare) {
    size_t best_tensor = 0;
    TensorType best_type = ANY_TYPE;
    double best_gain = 0;
    for (size_t i = 0; i < sack->count; i++) {
        const float *cost = sack->costs[i].of_type;
        for (TensorType type = 0; sack->fixed[i] == ANY_TYPE && type < TYPE_COUNT; type++) {
            if (!(cost[type] < cost[sack->trial[i]]))
                continue;
            const double extra = (double)bytes_as(sack, i, type) - (double)bytes_as(sack, i, sack->trial[i]);
            const double gain = (cost[sack->trial[i]] - cost[type]) / fmax(extra, 1);
            if (extra <= (double)*spare && gain > best_gain) {
                best_gain = gain;
                best_tensor = i;
                best_type = type;
            }
        }
    }
    TRY(best_type != ANY_TYPE);
    *spare = *spare + bytes_as(sack, best_tensor, sack->trial[best_tensor]) - bytes_as(sack, best_tensor, best_type);
    sack->trial[best_tensor] = best_type;
    return true;
}

// False if even the smallest types need more bytes.
static bool fill(const Knapsack *sack, uint64_t bytes) {
    double low = LOWEST_PRICE, high = HIGHEST_PRICE;
    TRY(choose_at(sack, exp2(high)) <= bytes);
    for (int i = 0; i < HALVINGS; i++) {
        const double middle = (low + high) / 2;
        if (choose_at(sack, exp2(middle)) > bytes)
            low = middle;
        else
            high = middle;
    }

    uint64_t spare = bytes - choose_at(sack, exp2(high));
    for (int i = 0; i < MAX_UPGRADES && upgrade(sack, &spare); i++)
        continue;
    return true;
}

double knapsack_total(const TypeDivergences *costs, const TensorType *types, size_t count) {
    double total = 0;
    for (size_t i = 0; i < count; i++)
        if (isfinite(costs[i].of_type[types[i]]))
            total += costs[i].of_type[types[i]];
    return total;
}

// The count of tensors if all are fixed.
static size_t largest_open_tensor(const Knapsack *sack) {
    const size_t count = sack->count;
    size_t largest = count;
    for (size_t i = 0; i < count; i++) {
        if (sack->fixed[i] != ANY_TYPE)
            continue;
        if (largest == count || bytes_as(sack, i, TYPE_F16) > bytes_as(sack, largest, TYPE_F16))
            largest = i;
    }
    return largest;
}

bool knapsack_solve(const Knapsack *sack, uint64_t bytes, TensorType *types) {
    const size_t count = sack->count;
    const size_t size = count * sizeof *types;
    memcpy(sack->trial, sack->fixed, size);
    const bool fits = fill(sack, bytes);
    memcpy(types, sack->trial, size);
    const size_t largest = largest_open_tensor(sack);
    if (!fits || largest == count)
        return fits;

    // One tensor can be a third of a small model, and a price handles such steps badly. So each of its types is tried.
    for (TensorType type = 0; type < TYPE_COUNT; type++) {
        if (!isfinite(sack->costs[largest].of_type[type]))
            continue;
        sack->fixed[largest] = type;
        sack->trial[largest] = type;
        if (fill(sack, bytes) &&
            knapsack_total(sack->costs, sack->trial, count) < knapsack_total(sack->costs, types, count))
            memcpy(types, sack->trial, size);
    }
    sack->fixed[largest] = ANY_TYPE;
    return true;
}
