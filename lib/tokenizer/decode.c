// Turns tokens back into text.
#include "tokenizer/tokenizer.h"

#include "base/utf8.h"
#include "tokenizer/tokens.h"

#include <stdlib.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

static bool index_spellings(Tokenizer *tokenizer, Error *error) {
    TRY(tokenizer->spellings = ARENA_NEW(tokenizer->arena, Value, tokenizer->size, error));
    Value texts = metadata_find(&tokenizer->metadata, KEY_TOKENS)->value;
    for (size_t i = 0; i < tokenizer->size; i++)
        tokenizer->spellings[i] = value_take_element(&texts);
    return true;
}

// A token's bytes are never more than its spelling's. Gives their end.
static char *put_token(const Tokenizer *tokenizer, int32_t token, char *out) {
    const char *text = tokenizer->spellings[token].bytes;
    const size_t size = tokenizer->spellings[token].size;
    const int32_t kind = token_kind(tokenizer, token);
    if (kind == KIND_BYTE && size == strlen("<0x00>")) {
        const char digits[] = {text[3], text[4], 0};
        *out++ = (char)strtol(digits, NULL, 16);
        return out;
    }

    for (size_t place = 0; place < size;) {
        const size_t start = place;
        const int32_t character = utf8_next(text, size, &place);
        if (kind == KIND_NORMAL && tokenizer->byte_level && byte_of_character(character) >= 0)
            *out++ = (char)byte_of_character(character);
        else if (kind == KIND_NORMAL && character == SPACE_MARK_CHARACTER)
            *out++ = ' ';
        else
            out = (char *)memcpy(out, text + start, place - start) + (place - start);
    }
    return out;
}

// The bytes end with a zero. One among them is replaced too.
static char *replace_invalid(Arena *arena, const char *bytes, size_t size, Error *error) {
    char *text = arena_allocate(arena, size + 1, strlen(REPLACEMENT_CHARACTER), error);
    TRY(text);
    char *end = text;
    for (size_t place = 0; place < size; place++) {
        const size_t valid = utf8_valid_size(bytes + place, strlen(bytes + place));
        end = (char *)memcpy(end, bytes + place, valid) + valid;
        place += valid;
        if (place < size)
            end = stpcpy(end, REPLACEMENT_CHARACTER);
    }
    return text;
}

const char *tokenizer_decode(Arena *arena, Tokenizer *tokenizer, TokenList tokens, Error *error) {
    if (!tokenizer->spellings)
        TRY(index_spellings(tokenizer, error));
    size_t size = 0;
    for (size_t i = 0; i < tokens.count; i++)
        size += tokenizer->spellings[tokens.items[i]].size;

    char *bytes = ARENA_NEW(arena, char, size + 1, error), *end = bytes;
    TRY(bytes);
    for (size_t i = 0; i < tokens.count; i++)
        end = put_token(tokenizer, tokens.items[i], end);
    return replace_invalid(arena, bytes, (size_t)(end - bytes), error);
}
