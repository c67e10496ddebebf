// Fuzzes the readers of tokenizer.json and tokenizer.model.
#include "fuzz.h"

#include "tokenizer/tokens.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    Arena arena = {0};
    Error error;
    Vocabulary vocabulary = {&arena};
    const char *name = NULL;
    if (tokenizer_json_read(arena_copy(&arena, bytes, size, &error), &vocabulary, &error))
        tokenizer_rules_recognise(&vocabulary, &name, &error);
    sentencepiece_read(bytes, size, &(Vocabulary){&arena}, &error);
    arena_free(&arena);
    return 0;
}
