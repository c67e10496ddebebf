// The kernels of a GEMM, and the packed form of its operands.
//
// A strip holds `lanes` lines for one segment of the depth, word by word: a vector has the same word of each line. A
// word is a float, two 16-bit values or four bytes. Of each run of `values_per_word * lanes` values, value k shares
// its word with k + lanes, k + 2 * lanes and so on, so that packing needs no shuffles within a line.
//
// Integers have a scale for each line of a strip, which follows the words.
#pragma once

#include "base/numbers.h"
#include "engine/gemm.h"

enum {
    STRIP_WORDS = 256,
    SCALE_WORD = STRIP_WORDS, // what the line's integers are multiplied by
    OFFSET_WORD,              // what the line's sums start from, with unsigned bytes or Winograd's inner product
    STRIP_VECTORS,
};

enum { CACHE_LINE = 64 };

// Winograd's inner product is a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1, whose last terms are summed once for
// each line. Of each round of words, three pairs go that way and two words do not, which keeps all the pipes busy.
enum { WINOGRAD_ROUND = 8, WINOGRAD_STEP = 3 }; // a pair starts at each step

static inline size_t values_per_word(Dot dot) {
    if (dot == DOT_F32)
        return 1;
    return dot == DOT_INT8 ? 4 : 2;
}

static inline size_t segment_depth(Dot dot) { return values_per_word(dot) * STRIP_WORDS; }

static inline bool dot_is_integer(Dot dot) { return dot != DOT_F32 && dot != DOT_BF16; }

// How many words a strip uses for this depth.
static inline size_t strip_words(size_t depth, Dot dot, size_t lanes) {
    return dot == DOT_F32 ? depth : divide_up(depth, values_per_word(dot) * lanes) * lanes;
}

typedef struct {
    size_t lines, depth; // the depth fits a strip
    Dot dot;
    OperandSide side;
    bool rotated; // for bytes, from rows: see PackedMatrix
} StripLayout;

typedef struct {
    // `source.data` is F32, at its first line.
    void (*pack)(Operand source, StripLayout layout, float *packed);
} PackingKernels;

typedef struct {
    size_t lanes;
    // The operands' data is packed.
    void (*multiply[DOT_COUNT])(const Gemm *block);
    // Neither is packed: both are F32 rows, at their first line, and the left has at most FEW_ROWS.
    void (*multiply_few_rows)(const Gemm *block);
} GemmKernels;
