// Merges the characters of a word into tokens, the best pair first. A heap keeps long words fast.
#include "tokenizer/tokenizer.h"

#include "base/numbers.h"

#include <stdio.h>

// A symbol is known by the byte at which it starts.
typedef struct {
    uint32_t size; // 0 once it has joined the symbol before it
    uint32_t previous;
} Symbol;

typedef struct {
    float cost;
    uint32_t start, size;
} Pair;

typedef struct {
    const Tokenizer *tokenizer;
    const char *word;
    uint32_t size;
    Symbol *symbols;
    Pair *heap;
    size_t count;
} Merger;

enum { MAX_MERGE_BYTES = 2048 };

static bool comes_before(Pair a, Pair b) { return a.cost < b.cost || (a.cost == b.cost && a.start < b.start); }

static bool cost_of(const Tokenizer *tokenizer, const char *text, size_t left, size_t size, float *cost) {
    if (!tokenizer->merges.slots) {
        const int32_t token = text_table_get(&tokenizer->tokens, text, size);
        if (token >= 0 && tokenizer->scores)
            memcpy(cost, tokenizer->scores + (size_t)token * sizeof *cost, sizeof *cost);
        *cost = -*cost;
        return token >= 0;
    }
    char merge[MAX_MERGE_BYTES];
    TRY(size < sizeof merge);
    *(char *)mempcpy(merge, text, left) = ' ';
    memcpy(merge + left + 1, text + left, size - left);
    *cost = (float)text_table_get(&tokenizer->merges, merge, size + 1);
    return *cost >= 0;
}

static void offer_pair(Merger *merger, uint32_t start) {
    const uint32_t left = merger->symbols[start].size;
    if (start + left == merger->size)
        return;
    Pair pair = {0, start, left + merger->symbols[start + left].size};
    if (!cost_of(merger->tokenizer, merger->word + start, left, pair.size, &pair.cost))
        return;
    size_t place = merger->count++;
    for (; place && comes_before(pair, merger->heap[(place - 1) / 2]); place = (place - 1) / 2)
        merger->heap[place] = merger->heap[(place - 1) / 2];
    merger->heap[place] = pair;
}

static Pair take_best(Merger *merger) {
    const Pair best = merger->heap[0], last = merger->heap[--merger->count];
    size_t place = 0;
    for (size_t child = 1; child < merger->count; place = child, child = 2 * child + 1) {
        child += child + 1 < merger->count && comes_before(merger->heap[child + 1], merger->heap[child]);
        if (!comes_before(merger->heap[child], last))
            break;
        merger->heap[place] = merger->heap[child];
    }
    merger->heap[place] = last;
    return best;
}

static void merge_all(Merger *merger) {
    Symbol *symbols = merger->symbols;
    for (uint32_t start = 0, previous = 0; start < merger->size; previous = start, start += symbols[start].size) {
        symbols[start] = (Symbol){1, previous};
        while (start + symbols[start].size < merger->size && (merger->word[start + symbols[start].size] & 0xc0) == 0x80)
            symbols[start].size++;
    }
    for (uint32_t start = 0; start < merger->size; start += symbols[start].size)
        offer_pair(merger, start);
    while (merger->count) {
        const Pair pair = take_best(merger);
        Symbol *left = &symbols[pair.start];
        if (!left->size || left->size >= pair.size || left->size + left[left->size].size != pair.size)
            continue; // one of the two has changed since
        left[left->size].size = 0;
        left->size = pair.size;
        if (pair.start + pair.size < merger->size)
            left[pair.size].previous = pair.start;
        if (pair.start)
            offer_pair(merger, left->previous);
        offer_pair(merger, pair.start);
    }
}

static bool append_bytes(const Tokenizer *tokenizer, const char *bytes, size_t size, TokenList *tokens, Error *error) {
    for (size_t i = 0; i < size; i++) {
        char name[8];
        snprintf(name, sizeof name, "<0x%02X>", (uint8_t)bytes[i]);
        int32_t token = text_table_get(&tokenizer->tokens, name, strlen(name));
        token = token < 0 ? text_table_get(&tokenizer->tokens, bytes + i, 1) : token;
        token = token < 0 && !tokenizer->byte_level ? tokenizer->unknown_token : token;
        if (token >= 0)
            TRY_APPEND(tokenizer->arena, tokens, error, token);
    }
    return true;
}

bool tokenizer_merge(Tokenizer *tokenizer, const char *word, size_t size, TokenList *tokens, Error *error) {
    if (size > INT32_MAX)
        FAIL(error, "a word of %zu bytes is too long", size);
    // Each merge takes one pair from the heap and offers two.
    Merger merger = {tokenizer, word, (uint32_t)size,
                     scratch_reserve(&tokenizer->symbols, size * sizeof(Symbol), error),
                     scratch_reserve(&tokenizer->pairs, 2 * size * sizeof(Pair), error)};
    TRY(merger.symbols && merger.heap);
    merge_all(&merger);
    for (uint32_t start = 0; start < size; start += merger.symbols[start].size) {
        const int32_t token = text_table_get(&tokenizer->tokens, word + start, merger.symbols[start].size);
        if (token >= 0)
            TRY_APPEND(tokenizer->arena, tokens, error, token);
        else
            TRY(append_bytes(tokenizer, word + start, merger.symbols[start].size, tokens, error));
    }
    return true;
}
