// gguf-convert: converts a Hugging Face folder.
#include "common/job_tool.h"

#include "architecture/catalog.h"

#include <strings.h>

#define USAGE                                                                                       \
    "FOLDER [--outfile OUT] [--outtype TYPE] [options]\n\n"                                         \
    "Converts a Hugging Face model, to its own precision or straight to any of quantize's types.\n" \
    "A PEFT folder becomes a GGUF adapter; if it also holds a model, that takes --base.\n"          \
    "OUT defaults to NAME-TYPE.gguf in FOLDER; if OUT is a folder, that name is used there."

#define EXAMPLES                                                 \
    "  gguf-convert SmolLM2-135M-Instruct --outfile smol.gguf\n" \
    "  gguf-convert SmolLM2-135M-Instruct --outfile 'smol-{type}.gguf' --outtype Q4_K_M,Q8_0\n"

static bool has_tower(const ModelTypeList *known, const char *model_type) {
    for (const ModelTypeEntry *tower = known->items; tower < known->items + known->count; tower++)
        if (tower->gguf_side->projector && text_starts_with(model_type, tower->model_type) &&
            text_equals(model_type + strlen(tower->model_type), "_text"))
            return true;
    return false;
}

// docs/convert.md has the same table.
static bool print_table(Arena *arena, Error *error) {
    Catalog *catalog = catalog_new(arena, error);
    ModelTypeList known;
    TRY(catalog && catalog_list(catalog, &known, error));
    puts("| `model_type` | in GGUF | convert, merge adapters | imatrix, eval, calibrate | `--mmproj` "
         "|\n|---|---|---|---|---|");
    for (const ModelTypeEntry *entry = known.items; entry < known.items + known.count; entry++)
        if (!entry->gguf_side->projector)
            printf("| `%s` | `%s` | yes | %s | %s |\n", entry->model_type, entry->gguf_side->name,
                   entry->runs ? "yes" : "", has_tower(&known, entry->model_type) ? "yes" : "");
    putchar('\n');
    return true;
}

static void print_architectures(void) {
    Arena arena = {0};
    Error error;
    if (!print_table(&arena, &error))
        fprintf(stderr, "%s\n", error.message);
    arena_free(&arena);
}

static bool choose_output(Tool *tool, const char *output, JobOptions *job) {
    const char *folder = !output ? job->input : path_status(output).kind == PATH_FOLDER ? output : NULL;
    if (folder) {
        const char *name = folder_model_name(&tool->arena, job->input, &tool->error);
        TRY(name &&
            (output = arena_format(&tool->arena, &tool->error, "%s%s%s%s-%s.gguf", folder,
                                   text_ends_with(folder, "/") ? "" : "/", job->import.vision_tower ? "mmproj-" : "",
                                   name, job->import.vocabulary_only ? "vocab" : TYPE_PLACEHOLDER)));
    }
    job->output = output;
    return true;
}

static bool choose_model_or_adapter(Tool *tool, const char *types, JobOptions *job) {
    const char *config = arena_format(&tool->arena, &tool->error, "%s/adapter_config.json", job->input);
    TRY(config);
    const bool is_gguf_adapter = path_status(job->input).kind != PATH_FOLDER;
    if (!(is_gguf_adapter || path_is_taken(config)) || job->import.vision_tower) {
        if (job->adapter_export.base)
            FAIL_USAGE(&tool->error, "--base is for adapters, and %s %s", job->input,
                       job->import.vision_tower ? "is read for --mmproj" : "has no adapter_config.json");
        return true;
    }
    if (!job->adapter_export.base && !folder_is_adapter(&tool->arena, job->input, &tool->error)) {
        if (job->adapters.count)
            return true;
        job->remark = arena_format(&tool->arena, &tool->error,
                                   "%s holds a model and an adapter, and only the model is converted; --lora merges "
                                   "the adapter into it, and --base converts the adapter instead",
                                   job->input);
        return job->remark != NULL;
    }

    const Preset *preset = preset_find(types && strcasecmp(types, "auto") != 0 ? types : "F32");
    if (!preset || preset->mix == MIX_COPY || !(type_is_float(preset->base) || preset->mix == MIX_Q8_0))
        FAIL_USAGE(&tool->error, "an adapter's --outtype is one of f32, f16, bf16 and q8_0");
    if (job_changes_tensors(job))
        FAIL_USAGE(&tool->error, "--lora, --prune-layers and --no-mtp are for models, and %s is an adapter",
                   job->input);
    job->adapter_export.preset = preset;
    return true;
}

static bool read_operands(Tool *tool, const char *output, const char *types, JobOptions *job) {
    if (tool->operands.count != 1)
        FAIL_USAGE(&tool->error, "one FOLDER is needed");
    job->input = tool->operands.items[0];
    const bool is_folder = path_status(job->input).kind == PATH_FOLDER;
    if (!is_folder && job->adapter_export.base && !output)
        FAIL_USAGE(&tool->error, "a GGUF adapter needs --outfile");
    if (!is_folder && !job->adapter_export.base)
        FAIL(&tool->error, "%s: is not a folder; download the model first", job->input);
    TRY(choose_model_or_adapter(tool, types, job));
    if (job->adapter_export.preset)
        types = NULL;
    const bool keeps_types = !types || (strcasecmp(types, "auto") == 0 && !job->targets.count);
    return parse_presets(&tool->arena, keeps_types ? "COPY" : types, job, &tool->error) &&
           choose_output(tool, output, job);
}

int main(int argc, char **argv) {
    Tool tool = {"gguf-convert", USAGE, EXAMPLES, print_architectures};
    JobOptions job = {.name_copies_by_type = true};
    const char *output = NULL, *types = NULL;
    const OptionTable own = {{
        {"-o, --outfile", "OUT", parse_text, &output, "where to write; {type} or {ftype} stands for the type"},
        {"--outtype", "TYPE", parse_text, &types, "auto (the source's precision), or types of quantize"},
        {"--base", "MODEL", parse_text, &job.adapter_export.base,
         "an adapter's base: a GGUF, or a folder with its config"},
        {"--mmproj", NULL, parse_flag, &job.import.vision_tower, "convert the vision tower instead of the text model"},
        {"--vocab-only", NULL, parse_flag, &job.import.vocabulary_only, "write the metadata and no tensors"},
        {"--verbose, --no-lazy, --use-temp-file", NULL, parse_ignored, NULL, "accepted, and not needed"},
    }};
    OptionSet tables = {0};
    option_set_add(&tables, own);
    add_quantizing_options(&tables, &job);
    add_writing_options(&tables, &job);
    return tool_finish(&tool, tool_start(&tool, tables.list, argv) && read_operands(&tool, output, types, &job) &&
                                  run_job(&tool, &job));
}
