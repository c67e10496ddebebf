// Inverts the cumulative distribution, a run of tokens at a time.
#include "generate/sample.h"

#include "base/numbers.h"

#include <math.h>

enum { RUN = 256 };

uint64_t random_next(Random *random) {
    random->state += 0x9e3779b97f4a7c15;
    uint64_t bits = random->state;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

double random_fraction(Random *random) { return (double)(random_next(random) >> 11) * 0x1p-53; }

int32_t sample_token(const RowKernels *kernels, const float *logits, size_t count, float *room, Random *random) {
    const float total = kernels->exp_sum(logits, 1, -kernels->max(logits, count), room, count);
    if (!isfinite(total) || total <= 0)
        return -1;

    double left = random_fraction(random) * total;
    for (size_t first = 0; first < count; first += RUN) {
        const size_t end = min_u64(first + RUN, count);
        const float of_run = kernels->sum(room + first, end - first);
        if (left >= of_run) {
            left -= of_run;
            continue;
        }
        for (size_t token = first; token < end; token++) {
            left -= room[token];
            if (left < 0)
                return (int32_t)token;
        }
    }
    return (int32_t)row_argmax(kernels, logits, count); // rounding has left a sliver
}
