// Keeps tokens by id and finds them by text.
#include "tokenizer/tokens.h"

#include <inttypes.h>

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
