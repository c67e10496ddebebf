// Keeps tokens by id and finds them by text.
#include "tokenizer/tokens.h"

#include <inttypes.h>
#include <utf8proc.h>

// Printable bytes stand for themselves. The others take the code points from 256 on, in order.
static int32_t byte_character(uint8_t byte) {
    if (byte <= ' ')
        return 256 + byte;
    if (byte >= 127 && byte <= 160)
        return 256 + 33 + byte - 127;
    return byte == 173 ? 256 + 67 : byte;
}

char *spell_byte(uint8_t byte, char *text) {
    return text + utf8proc_encode_char(byte_character(byte), (utf8proc_uint8_t *)text);
}

int byte_of_character(int32_t character) {
    for (int byte = 0; byte <= UINT8_MAX; byte++)
        if (byte_character((uint8_t)byte) == character)
            return byte;
    return -1;
}

bool vocabulary_put(Vocabulary *vocabulary, uint64_t id, Token token, Error *error) {
    if (id >= MAX_TOKENS)
        FAIL(error, "the token id %" PRIu64 " is past the limit of %d", id, MAX_TOKENS);
    TRY(token.text = arena_copy(vocabulary->arena, token.text, strlen(token.text), error));
    while (vocabulary->tokens.count <= id)
        TRY_APPEND(vocabulary->arena, &vocabulary->tokens, error, (Token){""});
    vocabulary->tokens.items[id] = token;
    return true;
}

bool vocabulary_index(Vocabulary *vocabulary, Error *error) {
    return name_index_build(vocabulary->arena, vocabulary->tokens.items, vocabulary->tokens.count, sizeof(Token),
                            &vocabulary->by_text, error);
}

int64_t vocabulary_find(const Vocabulary *vocabulary, const char *text) {
    const Token *token = *text ? name_index_find(&vocabulary->by_text, text) : NULL;
    return token ? token - vocabulary->tokens.items : -1;
}
