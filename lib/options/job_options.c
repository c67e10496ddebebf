// Tables of options that fill a job.
#include "options/job_options.h"

#include "architecture/catalog.h"

#include <strings.h>

static bool parse_part(Arena *arena, const char *value, void *target, Error *error) {
    Destination *destination = target;
    StringList numbers = {0};
    TRY(text_split(arena, value, "/", &numbers, error));
    if (numbers.count != 2 || !text_to_count(numbers.items[0], &destination->part) ||
        !text_to_count(numbers.items[1], &destination->part_count) || !destination->part ||
        destination->part > destination->part_count || destination->part_count > MAX_PARTS)
        FAIL_USAGE(error, "'%s' is not K/N with K from 1 to N, and N at most %d", value, MAX_PARTS);
    return true;
}

static bool parse_effort(Arena *arena, const char *value, void *target, Error *error) {
    static const char *const names[EFFORT_COUNT] = {"fast", "normal", "thorough"};
    for (Effort *effort = target, candidate = 0; candidate < EFFORT_COUNT; candidate++) {
        *effort = candidate;
        if (strcasecmp(value, names[candidate]) == 0)
            return true;
    }
    FAIL_USAGE(error, "'%s' is not fast, normal or thorough", value);
}

static bool parse_type(Arena *arena, const char *value, void *target, Error *error) {
    OptionalType *type = target;
    type->given = true;
    return parse_target_type(value, &type->type, error);
}

static bool parse_rule(Arena *arena, const char *value, void *target, Error *error) {
    return user_rules_add(arena, target, value, error);
}

static bool parse_rule_file(Arena *arena, const char *value, void *target, Error *error) {
    JobOptions *job = target;
    TRY_APPEND(arena, &job->destination.other_inputs, error, value);
    return user_rules_add_file(arena, &job->recipe.rules, value, error);
}

static bool parse_imatrix(Arena *arena, const char *value, void *target, Error *error) {
    JobOptions *job = target;
    TRY_APPEND(arena, &job->destination.other_inputs, error, value);
    return parse_text(arena, value, &job->importance.imatrix_path, error);
}

bool add_edit(Arena *arena, JobOptions *job, Edit edit, Error *error) {
    if (edit_input_path(edit))
        TRY_APPEND(arena, &job->destination.other_inputs, error, edit_input_path(edit));
    TRY(edit_load(arena, &edit, error));
    TRY_APPEND(arena, &job->edits, error, edit);
    return true;
}

bool parse_set(Arena *arena, const char *value, void *target, Error *error) {
    return add_edit(arena, target, (Edit){EDIT_SET, value}, error);
}

bool parse_presets(Arena *arena, const char *value, void *target, Error *error) {
    JobOptions *job = target;
    StringList names = {0};
    TRY(text_split(arena, value, ",", &names, error));
    job->presets.count = 0;
    for (size_t i = 0; i == 0 || i < names.count; i++) {
        const char *name = names.count ? names.items[i] : value;
        const Preset *preset = preset_find(name);
        if (!preset)
            FAIL_USAGE(error, "'%s' is not a TYPE, such as Q4_K_M", name);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (job->presets.items[earlier] == preset)
                FAIL_USAGE(error, "%s is listed twice", preset->name);
        TRY_APPEND(arena, &job->presets, error, preset);
    }
    return true;
}

OptionTable adapter_options(Adapters *adapters) {
    return (OptionTable){{
        {"--lora", "ADAPTER,...", parse_adapters, adapters, "merge a GGUF adapter or a PEFT folder"},
        {"--lora-scaled", "ADAPTER:SCALE,...", parse_scaled_adapters, adapters,
         "the same, with a scale for each adapter"},
    }};
}

static bool parse_dry_run(Arena *arena, const char *value, void *target, Error *error) {
    JobOptions *job = target;
    job->dry_run = job->recipe.plan_only = true;
    return true;
}

static OptionTable output_options(JobOptions *job) {
    return (OptionTable){{
        {"--dry-run", NULL, parse_dry_run, job, "show the plan and its exact size; write nothing"},
        {"--force", NULL, parse_flag, &job->destination.force,
         "replace an existing file, or write one that llama.cpp would not load"},
        {"--no-clobber", NULL, parse_flag, &job->destination.no_clobber,
         "fail if an output exists, even one that the same job wrote"},
    }};
}

// A bare 48 would give each tensor a shard, and is far more likely to lack its G.
static bool parse_shard_size(Arena *arena, const char *value, void *target, Error *error) {
    enum { LEAST_WITHOUT_UNIT = 1000 };
    uint64_t bytes = 0;
    if (text_to_count(value, &bytes) && bytes < LEAST_WITHOUT_UNIT)
        FAIL_USAGE(error, "'%s' is not a size for a shard: without a unit such as M or G it counts bytes", value);
    return parse_size(arena, value, target, error);
}

static OptionTable shard_options(JobOptions *job) {
    return (OptionTable){{
        {"--split-max-size", "SIZE", parse_shard_size, &job->splitting.max_bytes,
         "the largest size of a shard, as in 4G or 500MiB"},
        {"--split-max-tensors", "N", parse_positive, &job->splitting.max_tensors,
         "the largest number of tensors in a shard"},
        {"--no-tensor-first-split", NULL, parse_flag, &job->splitting.metadata_shard,
         "put only metadata in the first shard"},
        {"--keep-split", NULL, parse_flag, &job->splitting.like_input, "write the same shards as the input has"},
        {"--part", "K/N", parse_part, &job->destination, "as machine K of N, write only its share of the shards"},
        {"--resume", NULL, parse_flag, &job->destination.resume, "keep the shards that this job already finished"},
    }};
}

static OptionTable recipe_options(JobOptions *job) {
    RecipeOptions *recipe = &job->recipe;
    return (OptionTable){{
        {"--imatrix", "FILE", parse_imatrix, job, "importance matrix: GGUF or .dat, plain or gzip"},
        {"--include-weights", "TEXT", parse_repeated, &job->importance.include,
         "use only the imatrix entries whose names contain TEXT"},
        {"--exclude-weights", "TEXT", parse_repeated, &job->importance.exclude,
         "ignore the imatrix entries whose names contain TEXT"},
        {"--effort", "LEVEL", parse_effort, &recipe->effort, "how hard to search: fast, normal (default) or thorough"},
        {"--tensor-type", "PATTERN=TYPE", parse_rule, &recipe->rules,
         "the type of tensors whose names match a regular expression"},
        {"--tensor-type-file", "FILE", parse_rule_file, job, "read such rules from a file, separated by white space"},
        {"--output-tensor-type", "TYPE", parse_type, &recipe->output_type, "the type of the output layer"},
        {"--token-embedding-type", "TYPE", parse_type, &recipe->embedding_type, "the type of the token embeddings"},
        {"--leave-output-tensor", NULL, parse_flag, &recipe->leave_output, "keep output.weight as it is"},
        {"--pure", NULL, parse_flag, &recipe->pure, "use the preset's main type throughout"},
        {"--allow-requantize", NULL, parse_flag, &recipe->allow_requantize,
         "also requantize tensors that are already quantized"},
        {"--measure", NULL, parse_flag, &recipe->measure, "report each tensor's quantization error"},
    }};
}

static bool parse_calibration_text(Arena *arena, const char *value, void *target, Error *error) {
    JobOptions *job = target;
    TRY_APPEND(arena, &job->destination.other_inputs, error, value);
    return parse_repeated(arena, value, &job->analysis.text.paths, error);
}

static bool parse_target_size(Arena *arena, const char *value, void *target, Error *error) {
    JobOptions *job = target;
    SizeTarget size = {0};
    TRY(parse_size(arena, value, &size.bytes, error));
    TRY_APPEND(arena, &job->targets, error, size);
    return true;
}

static bool parse_target_bits(Arena *arena, const char *value, void *target, Error *error) {
    JobOptions *job = target;
    SizeTarget size = {0};
    TRY(parse_real(arena, value, &size.bits, error));
    TRY_APPEND(arena, &job->targets, error, size);
    return true;
}

static bool parse_own_tokens(Arena *arena, const char *value, void *target, Error *error) {
    AnalysisOptions *analysis = target;
    analysis->own_tokens.is_given = true;
    return parse_count(arena, value, &analysis->own_tokens.value, error);
}

OptionTable own_text_options(OwnTextOptions *options) {
    return (OptionTable){{
        {"--save-text", "FILE", parse_text, &options->save_path,
         "save the text that the model writes, to give as TEXT later"},
        {"--generation-memory", "SIZE", parse_size, &options->memory,
         "the most memory for writing it (default: half of all)"},
    }};
}

static OptionTable analysis_options(JobOptions *job) {
    AnalysisOptions *analysis = &job->analysis;
    return (OptionTable){{
        {"--self-calibrate", NULL, parse_flag, &analysis->self_calibrates,
         "quantize GPTQ-style, calibrated on text that the model writes"},
        {"--calibrate", "TEXT", parse_calibration_text, job,
         "the same, and on your text or chat data set too; may be repeated"},
        {"--generated-tokens", "N", parse_own_tokens, analysis,
         "how much the model writes (default: 32 times its width)"},
        {"--target-size", "SIZE", parse_target_size, job,
         "with the TYPE auto, choose types to fit this size, as in 4.2G; repeat it for more files"},
        {"--target-bpw", "BITS", parse_target_bits, job, "the same, in bits per weight"},
        {"--save-recipe", "FILE", parse_text, &job->recipe_path, "save the chosen types for --tensor-type-file"},
        {"--distill", NULL, parse_flag, &analysis->distill,
         "after calibrating, tune scales and norms to lower the KL divergence"},
        {"--chunks", "N", parse_positive, &analysis->text.most,
         "use at most N chunks of TEXT, and N that the model writes"},
        {"--chunk-tokens", "N", parse_positive, &analysis->text.length, "tokens per calibration chunk (default: 512)"},
        {"--analysis", "FOLDER", parse_text, &analysis->folder,
         "cache calibration's results there, for later runs to reuse"},
        {"--analyse-only, --analyze-only", NULL, parse_flag, &analysis->only,
         "fill that folder and write no model; run this before --part"},
    }};
}

static bool parse_layers(Arena *arena, const char *value, void *target, Error *error) {
    JobOptions *job = target;
    StringList numbers = {0};
    TRY(text_split(arena, value, ",", &numbers, error));
    for (size_t i = 0; i < numbers.count; i++) {
        uint64_t layer = 0;
        if (!text_to_count(numbers.items[i], &layer))
            FAIL_USAGE(error, "'%s' is not a layer number", numbers.items[i]);
        TRY_APPEND(arena, &job->pruned_layers, error, layer);
    }
    return true;
}

static bool parse_metadata(Arena *arena, const char *value, void *target, Error *error) {
    return add_edit(arena, target, (Edit){EDIT_JSON_FILE, value}, error);
}

bool parse_architecture_file(Arena *arena, const char *value, void *target, Error *error) {
    Catalog **catalog = target;
    if (!*catalog)
        TRY(*catalog = catalog_new(arena, error));
    return catalog_add_file(*catalog, value, error);
}

static bool parse_job_architecture_file(Arena *arena, const char *value, void *target, Error *error) {
    JobOptions *job = target;
    TRY_APPEND(arena, &job->destination.other_inputs, error, value);
    return parse_architecture_file(arena, value, &job->import.catalog, error);
}

static OptionTable model_options(JobOptions *job) {
    return (OptionTable){{
        {"--model-name", "NAME", parse_text, &job->model_name, "set general.name"},
        {"--metadata", "FILE", parse_metadata, job, "set metadata keys from a JSON object"},
        {"--override-kv", "KEY=TYPE:VALUE", parse_set, job, "set one metadata key; TYPE is int, float, bool or str"},
        {"--prune-layers", "N,N,...", parse_layers, job, "drop these layers and renumber the rest"},
        {"--no-mtp", NULL, parse_flag, &job->import.without_prediction_layers,
         "leave out the multi-token prediction (MTP) layers"},
        {"--pre-tokenizer", "NAME", parse_text, &job->import.pre_tokenizer,
         "tokenizer.ggml.pre for a Hugging Face folder, as in llama-bpe"},
        {"--architecture-file", "FILE", parse_job_architecture_file, job, ARCHITECTURE_FILE_HELP},
    }};
}

void add_quantizing_options(OptionSet *set, JobOptions *job) {
    option_set_add(set, recipe_options(job));
    option_set_add(set, analysis_options(job));
    option_set_add(set, own_text_options(&job->analysis.own_text));
}

void add_writing_options(OptionSet *set, JobOptions *job) {
    job->recipe.effort = EFFORT_NORMAL;
    option_set_add(set, model_options(job));
    option_set_add(set, adapter_options(&job->adapters));
    option_set_add(set, shard_options(job));
    option_set_add(set, output_options(job));
}
