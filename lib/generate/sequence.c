// Follows a prompt through its parts.
#include "generate/sequence.h"

#include "tokenizer/tokens.h"

enum { MOST_REQUEST_TOKENS = 48 };

static int32_t special_token(const Tokenizer *tokenizer, const char *key) {
    const uint64_t token = metadata_number(&tokenizer->metadata, key, UINT64_MAX);
    return token < tokenizer->size ? (int32_t)token : -1;
}

bool script_make(Tokenizer *tokenizer, size_t sequence_length, Script *script, Error *error) {
    *script = (Script){.tokenizer = tokenizer,
                       .end_tokens = {special_token(tokenizer, "tokenizer.ggml.eos_token_id"),
                                      special_token(tokenizer, "tokenizer.ggml.eot_token_id")}};
    return prompts_make(tokenizer, sequence_length - sequence_length / 8, &script->prompts, error);
}

static int32_t take_token(TokenList *tokens) {
    tokens->count--;
    return *tokens->items++;
}

static void begin_prompt(const Script *script, uint64_t number, Sequence *sequence) {
    sequence->prompt = prompts_choose(&script->prompts, number, &sequence->random);
    sequence->request_left = MOST_REQUEST_TOKENS;
}

int32_t sequence_start(const Script *script, uint64_t seed, uint64_t number, Sequence *sequence) {
    Random numbered = {.state = seed + number};
    *sequence = (Sequence){.random.state = random_next(&numbered)};
    begin_prompt(script, number, sequence);

    const int32_t start = script->tokenizer->start_token;
    if (start >= 0 && sequence->prompt.start.items[0] != start)
        return start;
    return take_token(&sequence->prompt.start);
}

int32_t sequence_next(const Script *script, Sequence *sequence, int32_t drawn) {
    Prompt *prompt = &sequence->prompt;
    if (prompt->start.count)
        return take_token(&prompt->start);

    const bool ends_text = drawn == script->end_tokens[0] || drawn == script->end_tokens[1];
    if (!prompt->turn.count) {
        if (ends_text)
            begin_prompt(script, random_next(&sequence->random), sequence);
        return drawn;
    }

    if (sequence->request_left && !ends_text && token_kind(script->tokenizer, drawn) != KIND_CONTROL) {
        sequence->request_left--;
        return drawn;
    }
    *prompt = (Prompt){.start = prompt->turn};
    return take_token(&prompt->start);
}
