// gguf-convert: converts a Hugging Face folder.
#include "common/job_tool.h"

#include "base/json.h"
#include "base/numbers.h"
#include "import/architecture.h"
#include "network/design.h"

#include <strings.h>

#define USAGE                                                                                       \
    "FOLDER [--outfile OUT] [--outtype TYPE] [options]\n\n"                                         \
    "Converts a Hugging Face model, to its own precision or straight to any of quantize's types.\n" \
    "A PEFT folder becomes a GGUF adapter.\n"                                                       \
    "OUT defaults to NAME-TYPE.gguf in FOLDER; if OUT is a folder, that name is used there."

#define EXAMPLES                                                 \
    "  gguf-convert SmolLM2-135M-Instruct --outfile smol.gguf\n" \
    "  gguf-convert SmolLM2-135M-Instruct --outfile 'smol-{type}.gguf' --outtype Q4_K_M,Q8_0\n"

static const char *tower_of(const Architecture *text) {
    size_t count = 0;
    for (const Architecture *tower = tower_list(&count), *end = tower + count; tower < end; tower++)
        if (text_starts_with(text->model_type, tower->model_type) &&
            text_equals(text->model_type + strlen(tower->model_type), "_text"))
            return "yes";
    return "";
}

// docs/convert.md has the same table.
static void print_architectures(void) {
    puts("| `model_type` | in GGUF | convert, merge adapters | imatrix, eval, calibrate | `--mmproj` "
         "|\n|---|---|---|---|---|");
    size_t count = 0;
    for (const Architecture *entry = architecture_list(&count), *end = entry + count; entry < end; entry++)
        printf("| `%s` | `%s` | yes | %s | %s |\n", entry->model_type, entry->name,
               design_named(entry->name) ? "yes" : "", tower_of(entry));
    putchar('\n');
}

static bool parse_model_name(Arena *arena, const char *value, void *target, Error *error) {
    const char *edit = arena_format(arena, error, KEY_NAME "=str:%s", value);
    return edit && parse_set(arena, edit, target, error);
}

// A list of objects becomes numbered keys, as in general.base_model.0.name.
static bool add_numbered(Arena *arena, const cJSON *list, JobOptions *job, Error *error) {
    const int length = (int)strlen(list->string) - text_ends_with(list->string, "s");
    const char *edit = arena_format(arena, error, "%.*s.count=u32:%d", length, list->string, cJSON_GetArraySize(list));
    TRY(edit && parse_set(arena, edit, job, error));
    int index = 0;
    JSON_EACH(item, list) {
        JSON_EACH(member, item) {
            if (!cJSON_IsString(member) || !member->string)
                FAIL(error, "%s: its items must be objects of strings", list->string);
            edit = arena_format(arena, error, "%.*s.%d.%s=str:%s", length, list->string, index, member->string,
                                member->valuestring);
            TRY(edit && parse_set(arena, edit, job, error));
        }
        index++;
    }
    return true;
}

static bool add_metadata_member(Arena *arena, const cJSON *member, JobOptions *job, Error *error) {
    if (cJSON_IsArray(member) && cJSON_IsObject(member->child))
        return add_numbered(arena, member, job, error);
    char *printed = cJSON_PrintUnformatted(member);
    TRY(arena_defer(arena, cJSON_free, printed, error));
    const bool whole = !strpbrk(printed, ".eE");
    const char *type = cJSON_IsArray(member) ? "str[]" : cJSON_IsBool(member) ? "bool" : whole ? "int" : "float";
    const char *edit = cJSON_IsString(member)
                           ? arena_format(arena, error, "%s=str:%s", member->string, member->valuestring)
                           : arena_format(arena, error, "%s=%s:%s", member->string, type, printed);
    return edit && parse_set(arena, edit, job, error);
}

static bool parse_metadata(Arena *arena, const char *value, void *target, Error *error) {
    JobOptions *job = target;
    const char *text = input_read_text(arena, value, 16 * MIB, error);
    const cJSON *root = text ? json_parse(arena, text, value, error) : NULL;
    TRY(root);
    if (!cJSON_IsObject(root))
        FAIL(error, "%s: is not a JSON object of keys and values", value);
    TRY_APPEND(arena, &job->destination.other_inputs, error, value);
    JSON_EACH(member, root) { TRY(cJSON_IsNull(member) || add_metadata_member(arena, member, job, error)); }
    return true;
}

static bool parse_ignored(Arena *arena, const char *value, void *target, Error *error) { return true; }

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

static bool read_operands(Tool *tool, const char *output, const char *types, JobOptions *job) {
    if (tool->operands.count != 1)
        FAIL_USAGE(&tool->error, "one FOLDER is needed");
    job->input = tool->operands.items[0];
    if (path_status(job->input).kind != PATH_FOLDER)
        FAIL(&tool->error, "%s: is not a folder; download the model first", job->input);
    const char *adapter_config = arena_format(&tool->arena, &tool->error, "%s/adapter_config.json", job->input);
    TRY(adapter_config);
    if (path_is_taken(adapter_config) && !job->import.vision_tower) {
        const Preset *preset = preset_find(types && strcasecmp(types, "auto") != 0 ? types : "F32");
        if (!preset || preset->mix == MIX_COPY || !(type_is_float(preset->base) || preset->mix == MIX_Q8_0))
            FAIL_USAGE(&tool->error, "an adapter's --outtype is one of f32, f16, bf16 and q8_0");
        job->adapter_export.preset = preset;
        types = NULL;
    } else if (job->adapter_export.base) {
        FAIL_USAGE(&tool->error, "--base is for adapters, and %s has no adapter_config.json", job->input);
    }
    const bool keeps_types = !types || (strcasecmp(types, "auto") == 0 && !job->target_bytes && job->target_bits <= 0);
    return parse_presets(&tool->arena, keeps_types ? "COPY" : types, job, &tool->error) &&
           choose_output(tool, output, job);
}

int main(int argc, char **argv) {
    Tool tool = {"gguf-convert", USAGE, EXAMPLES, print_architectures};
    JobOptions job = {.name_copies_by_type = true};
    const char *output = NULL, *types = NULL;
    const Option own[] = {
        {"-o, --outfile", "OUT", parse_text, &output, "where to write; {type} or {ftype} stands for the type"},
        {"--outtype", "TYPE", parse_text, &types, "auto (the source's precision), or types of quantize"},
        {"--base", "MODEL", parse_text, &job.adapter_export.base,
         "an adapter's base: a GGUF, or a folder with its config"},
        {"--mmproj", NULL, parse_flag, &job.import.vision_tower, "convert the vision tower instead of the text model"},
        {"--vocab-only", NULL, parse_flag, &job.import.vocabulary_only, "write the metadata and no tensors"},
        {"--model-name", "NAME", parse_model_name, &job, "set general.name"},
        {"--metadata", "FILE", parse_metadata, &job, "set the keys of a JSON object"},
        {"--verbose, --no-lazy, --use-temp-file", NULL, parse_ignored, NULL, "accepted, and not needed"},
        {0},
    };
    const OptionTable recipe = recipe_options(&job), analysis = analysis_options(&job), shards = shard_options(&job),
                      files = output_options(&job);
    const Option *const tables[] = {own, recipe.options, analysis.options, shards.options, files.options, NULL};
    return tool_finish(&tool, tool_start(&tool, tables, argv) && read_operands(&tool, output, types, &job) &&
                                  run_job(&tool, &job));
}
