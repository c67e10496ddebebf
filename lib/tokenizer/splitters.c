// The table of splitters.
#include "tokenizer/splitters.h"

#include "base/numbers.h"
#include "base/text.h"

#define CONTRACTIONS "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define SPACES "|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define SYMBOLS(line_ends) "| ?[^\\s\\p{L}\\p{N}]+[" line_ends "]*"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define CASED_WORDS(ending) LEAD UPPER "*" LOWER "+" ending "|" LEAD UPPER "+" LOWER "*" ending
#define LLAMA3_SPLIT CONTRACTIONS "|" LEAD "\\p{L}+|\\p{N}{1,3}" SYMBOLS("\\r\\n") SPACES

static const Splitter splitters[] = {
    {"gpt-2", false, {GPT2_SPLIT}, "phi-2|mpt|olmo|jais|gigachat|exaone4|trillion"},
    {"smollm", false, {"\\p{N}", GPT2_SPLIT}, "starcoder|refact|command-r|codeshell|exaone|minerva-7b"},
    {"llama-bpe", true, {LLAMA3_SPLIT}, "llama3|llama-v3|falcon3|falcon-h1|pixtral|midm-2.0|lfm2", .adds_start = true},
    {"dbrx", false, {LLAMA3_SPLIT}, "smaug-bpe|glm4|chatglm-bpe"},
    {"qwen2",
     false,
     {CONTRACTIONS "|" LEAD "\\p{L}+|\\p{N}" SYMBOLS("\\r\\n") SPACES},
     "deepseek-r1-qwen|stablelm2|megrez|hunyuan"},
    {"qwen35", false, {CONTRACTIONS "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*" SPACES}},
    {"tekken", true, {CASED_WORDS("") "|\\p{N}" SYMBOLS("\\r\\n/") SPACES}, .adds_start = true},
    {"gpt-4o", false, {CASED_WORDS(CONTRACTIONS "?") "|\\p{N}{1,3}" SYMBOLS("\\r\\n/") SPACES}, "llama4"},
    {"deepseek-llm",
     false,
     {"[\r\n]", CASED_LETTERS, "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+", "\\s+$",
      "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+", "\\p{N}"}},
    {"deepseek-v3",
     false,
     {"\\p{N}{1,3}", "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
      "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| "
      "?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"}},
};

const Splitter *splitter_list(size_t *count) {
    *count = COUNT_OF(splitters);
    return splitters;
}

const Splitter *splitter_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(splitters); i++)
        if (text_equals(name, splitters[i].name) || text_matches_any(name, splitters[i].aliases))
            return &splitters[i];
    return NULL;
}
