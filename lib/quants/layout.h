// Describes where a block's fields lie. One description both packs and unpacks.
#pragma once

#include "quants/block.h"

enum { MAX_BLOCK_WORDS = 80 }; // whole vectors' worth

typedef struct {
    bool packing;
    vint *words; // each lane's block, as 32-bit words
} Bits;

// Bits `from` to `from + width - 1` of the value lie at `bit` in the block. A value's lowest part must come first.
INLINE void field_part(Bits bits, int bit, int width, vint *value, int from) {
    vint *word = &bits.words[bit / 32];
    const int shift = bit % 32;
    const int32_t mask = (1 << width) - 1;
    if (bits.packing) {
        const vint part = vi_shift_down(*value, from) & mask;
        word[0] |= vi_shift_up(part, shift);
        if (shift + width > 32)
            word[1] |= vi_shift_down(part, 32 - shift);
        return;
    }
    vint part = vi_shift_down(word[0], shift);
    if (shift + width > 32)
        part |= vi_shift_up(word[1], 32 - shift);
    *value = from ? *value | vi_shift_up(part & mask, from) : part & mask;
}

INLINE void field(Bits bits, int bit, int width, vint *value) { field_part(bits, bit, width, value, 0); }
INLINE void half_field(Bits bits, int byte, vint *value) { field(bits, 8 * byte, 16, value); }

// One part of each of `count` values, back to back from the lowest bit of `byte`.
INLINE void array_field(Bits bits, int byte, int width, vint *values, int count, int from) {
    UNROLL
    for (int i = 0; i < count; i++)
        field_part(bits, 8 * byte + i * width, width, &values[i], from);
}

// Codes that are stored as `lowest + code`, in two's complement.
INLINE void signed_bytes_field(Bits bits, int byte, vint *codes, int count, int lowest) {
    UNROLL
    for (int i = 0; i < count; i++) {
        vint stored = bits.packing ? codes[i] + lowest : vi_set(0);
        field(bits, 8 * (byte + i), 8, &stored);
        if (!bits.packing)
            codes[i] = (stored ^ 0x80) - (0x80 + lowest);
    }
}

// The place of item `index` in an array that starts at `byte` and is dealt out over runs of `run` bytes: the first
// `run` items take each byte's lowest `width` bits, the next take the bits above, and so on into the next run.
INLINE int dealt_bit(int byte, int run, int width, int index) {
    const int per_run = run * 8 / width, within = index % per_run;
    return 8 * (byte + index / per_run * run + within % run) + within / run * width;
}

INLINE void dealt_part(Bits bits, int byte, int run, int width, vint *values, int index, int from) {
    field_part(bits, dealt_bit(byte, run, width, index), width, &values[index], from);
}

// Four-bit codes: the low nibbles of each run of bytes, then its high ones.
INLINE void nibble_codes(Bits bits, int byte, int run, Block *block, int count) {
    UNROLL
    for (int i = 0; i < count; i++)
        dealt_part(bits, byte, run, 4, block->code, i, 0);
}

// Lanes visit memory in an order that the hardware does not foresee, so each visit asks for a later line, in order.
enum { PREFETCH_DISTANCE = 16384 };
INLINE void prefetch(const void *origin, int bytes) {
    __builtin_prefetch((const void *)((uintptr_t)origin + (uintptr_t)bytes)); // NOLINT(performance-no-int-to-ptr)
}

// Where the rows of the lanes lie. Lanes past the last row repeat it.
typedef struct {
    size_t stride, last;
} Rows;

INLINE size_t row_offset(Rows rows, int lane) {
    return ((size_t)lane < rows.last ? (size_t)lane : rows.last) * rows.stride;
}

INLINE void store_words(const vint *words, int block_bytes, uint8_t *to, Rows rows) {
    UNROLL
    for (int start = 0; start < block_bytes; start += 4 * LANES) {
        vfloat square[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++)
            square[i] = (vfloat)words[start / 4 + i];
        v_transpose(square);
        const size_t size = (size_t)(block_bytes - start < 4 * LANES ? block_bytes - start : 4 * LANES);
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            memcpy(to + row_offset(rows, lane) + start, &square[lane], size);
    }
}

// Reads LANES consecutive blocks, and up to one vector past them.
INLINE void load_words(vint *words, int block_bytes, const uint8_t *from) {
    UNROLL
    for (int start = 0; start < block_bytes; start += 4 * LANES) {
        vfloat square[LANES];
        UNROLL
        for (int lane = 0; lane < LANES; lane++) {
            square[lane] = v_load(from + lane * block_bytes + start);
            if (start + 4 * lane < block_bytes)
                prefetch(from, PREFETCH_DISTANCE / 2 + (start + 4 * lane) * LANES);
        }
        v_transpose(square);
        UNROLL
        for (int i = 0; i < LANES; i++)
            words[start / 4 + i] = (vint)square[i];
    }
}
