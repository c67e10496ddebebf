// The constants were tuned on the error in five kinds of text that the Hessians had not seen.
#include "calibrate/damping.h"

#include "base/numbers.h"

#include <math.h>

// With r = size / tokens, the relative damping is least + per_ratio * r * (1 + r / 4).
#define LEAST_INPUT_DAMPING 0.02
#define LEAST_OUTPUT_DAMPING 0.2
#define LEAST_DERIVED_DAMPING 0.05
#define DAMPING_PER_RATIO 3.5
#define DERIVED_DAMPING_PER_RATIO 0.3

// The inputs' floor is LEAST_INPUT_FLOOR + INPUT_FLOOR_TOKENS / tokens, which flattens a rare expert's diagonal.
#define LEAST_INPUT_FLOOR 0.2
#define INPUT_FLOOR_TOKENS 8
#define OUTPUT_FLOOR 0.1

// Chance correlations among this many columns stay small with this many tokens for each.
enum { SAMPLED_COLUMNS = 96, TOKENS_PER_SAMPLED_COLUMN = 16 };
#define LEAST_PIVOT 0.01

static double scarcity(size_t size, double tokens) {
    const double ratio = (double)size / fmax(tokens, 1);
    return ratio * (1 + ratio / 4);
}

Damping input_damping(size_t size, double tokens) {
    return (Damping){.relative = LEAST_INPUT_DAMPING + DAMPING_PER_RATIO * scarcity(size, tokens),
                     .floor = LEAST_INPUT_FLOOR + INPUT_FLOOR_TOKENS / fmax(tokens, 1),
                     .tokens = tokens};
}

Damping output_damping(size_t size, double tokens) {
    return (Damping){.relative = LEAST_OUTPUT_DAMPING + DAMPING_PER_RATIO * scarcity(size, tokens),
                     .floor = OUTPUT_FLOOR,
                     .tokens = tokens};
}

Damping derived_damping(size_t size, double tokens) {
    return (Damping){.relative = LEAST_DERIVED_DAMPING + DERIVED_DAMPING_PER_RATIO * scarcity(size, tokens),
                     .floor = OUTPUT_FLOOR};
}

// The typical share of a column's variance that a few others do not explain: the geometric mean of the Cholesky pivots
// of some columns' correlations.
static double unexplained_share(const float *hessian, size_t size, size_t count) {
    double lower[SAMPLED_COLUMNS][SAMPLED_COLUMNS], mean_logarithm = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j <= i; j++) {
            const size_t row = i * size / count, column = j * size / count;
            const double scale = sqrt((double)hessian[row * size + row] * hessian[column * size + column]);
            double left = scale > 0 ? hessian[row * size + column] / scale : i == j;
            for (size_t k = 0; k < j; k++)
                left -= lower[i][k] * lower[j][k];
            lower[i][j] = i == j ? sqrt(fmax(left, 0) + LEAST_PIVOT) : left / lower[j][j];
        }
        mean_logarithm += 2 * log(lower[i][i]) / (double)count;
    }
    return fmin(exp(mean_logarithm), 1);
}

// A few directions, such as the attention sink's, can make up most of the diagonal. Any text shows those well, so
// damping is in proportion to the rest.
Damping damping_for(const float *hessian, size_t size, Damping damping) {
    const size_t count =
        min_u64(min_u64(SAMPLED_COLUMNS, size), (uint64_t)(damping.tokens / TOKENS_PER_SAMPLED_COLUMN));
    const double share = unexplained_share(hessian, size, count);
    return (Damping){.relative = share * damping.relative, .floor = share * damping.floor};
}
