// quantize: converts a model's tensors to a preset's types.
#include "common/job_tool.h"

#define USAGE                                                                                 \
    "[options] MODEL [OUT] TYPE [THREADS]\n\n"                                                \
    "Quantizes a GGUF, a set of shards named by any one of them, or a Hugging Face folder.\n" \
    "TYPE may be a list, as in Q4_K_M,Q8_0; {type} in OUT then stands for each.\n"            \
    "OUT defaults to ggml-model-{type}.gguf beside MODEL."

#define EXAMPLES                                                                                  \
    "  quantize model-bf16.gguf model-Q4_K_M.gguf Q4_K_M\n"                                       \
    "  quantize --imatrix imatrix.gguf model-bf16.gguf model-IQ4_XS.gguf IQ4_XS\n"                \
    "  quantize --imatrix imatrix.gguf model-bf16.gguf 'model-{type}.gguf' IQ2_M,Q4_K_M,Q6_K_L\n" \
    "  quantize --self-calibrate --target-size 4.2G model-bf16.gguf model-small.gguf auto\n"      \
    "  quantize --dry-run --tensor-type 'attn_[kv]=q8_0' model-bf16.gguf Q5_K_M\n"

static void print_presets(void) {
    size_t count = 0;
    const Preset *presets = preset_list(&count);
    printf("types, by name in any letter case or by number:");
    for (size_t i = 0; i < count; i++) {
        printf("%s", i % 6 ? "" : "\n");
        if (preset_of_file_type(presets[i].mix) == &presets[i])
            printf("  %2d %-10s", presets[i].mix, presets[i].name);
        else
            printf("     %-10s", presets[i].name);
    }
    printf("\n\n");
}

static bool read_operands(Tool *tool, JobOptions *job) {
    shard_paths_collapse(&tool->operands);
    const char **words = tool->operands.items;
    const size_t count = tool->operands.count;
    Error *error = &tool->error;
    if (count < 2)
        FAIL_USAGE(error, "a MODEL and a TYPE are needed");
    const size_t type_at = count == 2 || parse_presets(&tool->arena, words[1], job, error) ? 1 : 2;
    if (count > type_at + 2)
        FAIL_USAGE(error,
                   "too many arguments; a wildcard must match only one model, and a list of types has no spaces");
    TRY(parse_presets(&tool->arena, words[type_at], job, error));
    if (count > type_at + 1)
        TRY(parse_threads(&tool->arena, words[type_at + 1], &tool->execution.threads, error));
    job->input = words[0];
    const int folder_length = (int)(path_base_name(job->input) - job->input);
    job->output = type_at == 2 ? words[1]
                               : arena_format(&tool->arena, error, "%.*sggml-model-" TYPE_PLACEHOLDER ".gguf",
                                              folder_length, job->input);
    return job->output != NULL;
}

int main(int argc, char **argv) {
    Tool tool = {"quantize", USAGE, EXAMPLES, print_presets};
    JobOptions job = {0};
    OptionSet tables = {0};
    add_quantizing_options(&tables, &job);
    add_writing_options(&tables, &job);
    return tool_finish(&tool,
                       tool_start(&tool, tables.list, argv) && read_operands(&tool, &job) && run_job(&tool, &job));
}
