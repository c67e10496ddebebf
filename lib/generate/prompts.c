// Tokenizes the phrases, lays the requests out with the chat template, and shares the sequences among the genres.
#include "generate/prompts.h"

#include "base/json.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "generate/phrases.h"
#include "tokenizer/chat_format.h"
#include "tokenizer/tokens.h"

#define MESSAGE_END "@@end@@" // shows where the template has put the end of the user's message

// A vocabulary that needs more tokens than this for a character was not made for that language.
#define MOST_TOKENS_PER_CHARACTER 1.25

// Sequences in each round. A single token of the vocabulary reaches the scripts and subjects that no phrase has.
static const size_t genre_shares[GENRE_COUNT] = {
    [GENRE_PROSE] = 5, [GENRE_CODE] = 3, [GENRE_LANGUAGE] = 4, [GENRE_CHAT] = 3, [GENRE_ANY_TOKEN] = 2};
enum { ROUND = 17, ROUND_STEP = 7 }; // the shares' sum is a prime, so that no even sample falls in step with it

typedef struct {
    Tokenizer *tokenizer;
    ChatFormat chat;
    size_t longest;
    Prompts *prompts;
    Error *error;
} Maker;

static size_t count_characters(const char *text) {
    size_t count = 0;
    for (; *text; text++)
        count += !utf8_continues(*text);
    return count;
}

static bool add_prompt(const Maker *maker, Genre genre, Prompt prompt) {
    if (prompt.start.count && prompt.start.count + prompt.turn.count <= maker->longest)
        TRY_APPEND(maker->tokenizer->arena, &maker->prompts->genres[genre], maker->error, prompt);
    return true;
}

static bool add_phrases(const Maker *maker, Genre genre, PhraseKind kind) {
    for (size_t i = 0; i < all_phrases[kind].count; i++) {
        const char *phrase = all_phrases[kind].items[i];
        Prompt prompt = {0};
        Error unspellable;
        if (!tokenizer_encode(maker->tokenizer, phrase, strlen(phrase), (TextOptions){0}, &prompt.start, &unspellable))
            continue;
        if ((double)prompt.start.count <= MOST_TOKENS_PER_CHARACTER * (double)count_characters(phrase))
            TRY(add_prompt(maker, genre, prompt));
    }
    return true;
}

// What the template writes for one message of a user's, up to the start of the answer.
static const char *lay_out_request(Maker *maker, Sandbox *sandbox, const char *request, const char *tools,
                                   bool reasons) {
    const char *message = arena_format(sandbox->arena, sandbox->error, "%s" MESSAGE_END, request);
    Object *messages = list_new(sandbox), *settings = dict_new(sandbox);
    TRY(message && list_append(sandbox, messages, chat_message_new(sandbox, "user", object_text(sandbox, message))));
    TRY(dict_put(sandbox, settings, "add_generation_prompt", object_bool(true)));
    TRY(dict_put(sandbox, settings, "enable_thinking", object_bool(reasons)));

    DatasetRow row = {.messages = messages, .settings = settings};
    if (tools)
        TRY(row.tools = object_from_json(sandbox, json_parse(sandbox->arena, tools, "a tool", sandbox->error)));
    TRY(chat_format_has_template(&maker->chat, &row));
    const Object *text = chat_format_apply(&maker->chat, sandbox, &row);
    TRY(text);
    return arena_copy(sandbox->arena, text->text, text->size, sandbox->error);
}

// A request for a tool is whole, so the model does not go on with it.
static bool tokenize_request(Maker *maker, Sandbox *sandbox, const char *request, const char *tools, bool reasons,
                             Prompt *prompt) {
    const char *text = lay_out_request(maker, sandbox, request, tools, reasons);
    const char *end = text ? strstr(text, MESSAGE_END) : NULL;
    TRY(end);
    if (tools)
        TRY(strstr(text, "description")); // or else the template has no place for tools

    const char *turn = end + strlen(MESSAGE_END);
    TRY(tokenizer_encode(maker->tokenizer, text, (size_t)(end - text), (TextOptions){.parse_special = true},
                         &prompt->start, sandbox->error));
    return tokenizer_encode(maker->tokenizer, turn, strlen(turn),
                            (TextOptions){.parse_special = true, .continues = true},
                            tools ? &prompt->start : &prompt->turn, sandbox->error);
}

// A model with no template, or with one that fails, writes other genres in place of chats.
static bool add_request(Maker *maker, const char *request, const char *tools, bool reasons) {
    Arena arena = {0};
    Error ignored;
    Sandbox sandbox = sandbox_new(&arena, &ignored);
    Prompt prompt = {0};
    const bool laid_out = tokenize_request(maker, &sandbox, request, tools, reasons, &prompt);
    arena_free(&arena);
    if (!laid_out)
        return true;
    return add_prompt(maker, GENRE_CHAT, prompt);
}

static bool add_chats(Maker *maker) {
    const Phrases requests = all_phrases[PHRASES_REQUESTS], for_tools = all_phrases[PHRASES_TOOL_REQUESTS];
    for (size_t i = 0; i < requests.count; i++)
        TRY(add_request(maker, requests.items[i], NULL, i % 2));
    for (size_t i = 0; i < for_tools.count; i++)
        TRY(add_request(maker, for_tools.items[i], tool_definitions[i], false));
    return true;
}

bool prompts_make(Tokenizer *tokenizer, size_t longest, Prompts *prompts, Error *error) {
    *prompts = (Prompts){0};
    for (int32_t token = 0; (size_t)token < tokenizer->size; token++)
        if (token_kind(tokenizer, token) == KIND_NORMAL)
            TRY_APPEND(tokenizer->arena, &prompts->words, error, token);
    if (!prompts->words.count)
        FAIL(error, "its vocabulary has no ordinary token to start a text with");

    Maker maker = {.tokenizer = tokenizer,
                   .chat = chat_format_of(tokenizer),
                   .longest = longest,
                   .prompts = prompts,
                   .error = error};
    TRY(add_phrases(&maker, GENRE_PROSE, PHRASES_PROSE));
    TRY(add_phrases(&maker, GENRE_CODE, PHRASES_CODE));
    TRY(add_phrases(&maker, GENRE_LANGUAGE, PHRASES_LANGUAGES));
    return add_chats(&maker);
}

Prompt prompts_choose(const Prompts *prompts, uint64_t number, Random *random) {
    size_t place = number % ROUND * ROUND_STEP % ROUND;
    Genre genre = 0;
    while (place >= genre_shares[genre])
        place -= genre_shares[genre++];

    const PromptList list = prompts->genres[genre];
    if (list.count)
        return list.items[(number / ROUND * genre_shares[genre] + place) % list.count];
    return (Prompt){.start = {.items = prompts->words.items + random_next(random) % prompts->words.count, .count = 1}};
}
