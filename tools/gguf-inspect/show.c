// gguf-inspect show: a summary, the metadata and the tensors.
#include "gguf-inspect/commands.h"

#include "base/numbers.h"
#include "common/model_report.h"
#include "gguf-inspect/values.h"
#include "recipe/type_label.h"

#include <inttypes.h>
#include <unistd.h>

#define USAGE                                                                                                      \
    "[show] [options] MODEL...\n\n"                                                                                \
    "Shows a summary, the metadata and the tensors of each GGUF or set of shards. The other commands have their\n" \
    "own --help:\n\n"                                                                                              \
    "  verify MODEL...   check the structure, the shards and every value\n"                                        \
    "  diff A B          compare metadata, types and decoded values\n"                                             \
    "  hash MODEL...     hash the tensors, or check them against a manifest"

#define EXAMPLES                  \
    "  gguf-inspect model.gguf\n" \
    "  gguf-inspect --key tokenizer.chat_template model.gguf > template.jinja\n"

typedef struct {
    bool no_metadata, no_tensors, full;
    const char *key;
    cJSON *json_models;
} ShowOptions;

typedef struct {
    uint64_t file_bytes;
    struct {
        uint64_t tensors, weights, bytes;
    } types[TYPE_COUNT];
} Summary;

static Summary summarise(const Model *model) {
    Summary summary = {0};
    for (size_t i = 0; i < model->files.count; i++)
        summary.file_bytes += model->files.items[i]->status.size;
    for (size_t i = 0; i < model->tensors.count; i++) {
        const Tensor *tensor = model->tensors.items[i].data;
        summary.types[tensor->type].tensors++;
        summary.types[tensor->type].weights += tensor_weights(tensor);
        summary.types[tensor->type].bytes += tensor_bytes(tensor);
    }
    return summary;
}

static void print_summary(const char *path, const Model *model) {
    const Summary summary = summarise(model);
    print_line(stdout, "%s", path);
    print_line(stdout, "  name          %s", metadata_string(&model->metadata, KEY_NAME, "-"));
    print_line(stdout, "  architecture  %s", metadata_string(&model->metadata, KEY_ARCHITECTURE, "-"));
    if (model_is_mixed(model))
        printf("  file type     %s, %.2f bits per weight\n", MIXED_LABEL, model_bits(model));
    else
        printf("  file type     %s\n", model_file_type(model, "-"));
    printf("  size          %s in %zu file%s\n", text_from_size(summary.file_bytes).text, model->files.count,
           model->files.count == 1 ? "" : "s");
    printf("  weights       %" PRIu64 " in %zu tensors, %.2f bits per weight\n", model_weights(model),
           model->tensors.count, model_bits(model));
    const double total = (double)max_u64(model_weights(model), 1);
    for (TensorType type = 0; type < TYPE_COUNT; type++)
        if (summary.types[type].tensors)
            printf("    %-8s %6" PRIu64 " tensors %9s %5.1f%% of the weights\n", type_name(type),
                   summary.types[type].tensors, text_from_size(summary.types[type].bytes).text,
                   100 * (double)summary.types[type].weights / total);
}

static void print_model(const char *path, const Model *model, const ShowOptions *options) {
    print_summary(path, model);
    for (size_t i = 0; !options->no_metadata && i < model->metadata.count; i++) {
        const MetadataEntry *entry = &model->metadata.items[i];
        fputs(i ? "  " : "\nmetadata\n  ", stdout);
        print_entry(entry, options->full);
    }
    const int width = name_column_width(model);
    for (size_t i = 0; !options->no_tensors && i < model->tensors.count; i++) {
        const Tensor *tensor = model->tensors.items[i].data;
        fputs(i ? "  " : "\ntensors\n  ", stdout);
        print_padded(model->tensors.items[i].name, width);
        printf("  %-16s %-7s %9s\n", shape_text(&tensor->shape).text, type_name(tensor->type),
               text_from_size(tensor_bytes(tensor)).text);
    }
}

static void add_summary(cJSON *item, const Model *model) {
    const Summary summary = summarise(model);
    json_add_text(item, "name", metadata_string(&model->metadata, KEY_NAME, ""));
    json_add_text(item, "architecture", model_architecture(model));
    json_add_text(item, "file_type", model_file_type(model, ""));
    json_add_text(item, "type_label", model_type_label(model, ""));
    json_add_unsigned(item, "bytes", summary.file_bytes);
    json_add_unsigned(item, "weights", model_weights(model));
    cJSON_AddNumberToObject(item, "bits_per_weight", model_bits(model));
    cJSON *files = cJSON_AddArrayToObject(item, "files"), *types = cJSON_AddObjectToObject(item, "types");
    for (size_t i = 0; i < model->files.count; i++)
        cJSON_AddItemToArray(files, json_text(model->files.items[i]->path, strlen(model->files.items[i]->path)));
    for (TensorType type = 0; type < TYPE_COUNT; type++) {
        if (!summary.types[type].tensors)
            continue;
        cJSON *share = cJSON_AddObjectToObject(types, type_name(type));
        json_add_unsigned(share, "tensors", summary.types[type].tensors);
        json_add_unsigned(share, "weights", summary.types[type].weights);
        json_add_unsigned(share, "bytes", summary.types[type].bytes);
    }
}

static void add_model(cJSON *item, const char *path, const Model *model, const ShowOptions *options) {
    json_add_text(item, "path", path);
    add_summary(item, model);
    cJSON *metadata = options->no_metadata ? NULL : cJSON_AddObjectToObject(item, "metadata");
    for (size_t i = 0; metadata && i < model->metadata.count; i++) {
        const MetadataEntry *entry = &model->metadata.items[i];
        cJSON *key = json_text(entry->key, strlen(entry->key));
        if (!options->key || text_equals(entry->key, options->key))
            cJSON_AddItemToObject(metadata, key->valuestring, json_value(entry->value, options->full || options->key));
        cJSON_Delete(key);
    }
    cJSON *tensors = options->no_tensors || options->key ? NULL : cJSON_AddArrayToObject(item, "tensors");
    for (size_t i = 0; tensors && i < model->tensors.count; i++)
        json_add_tensor(json_append_object(tensors), &model->tensors.items[i]);
}

// In the form that gguf-edit reads back. A string is written exactly, except to a terminal.
static void print_key(Value value) {
    if (isatty(STDOUT_FILENO)) {
        print_value(value, true);
        putchar('\n');
    } else if (value.type == VALUE_STRING) {
        fwrite(value.bytes, 1, value.size, stdout);
    } else {
        json_print(json_bare_value(value));
    }
}

static bool show_model(Tool *tool, Arena *arena, const char *path, void *context) {
    const ShowOptions *options = context;
    cJSON *models = options->json_models;
    Model model;
    TRY(open_model(tool, arena, path, &model));
    const MetadataEntry *entry = options->key ? metadata_find(&model.metadata, options->key) : NULL;
    if (options->key && !entry)
        FAIL(&tool->error, "%s: has no key %s", path, options->key);
    if (path != tool->operands.items[0] && !models && (!entry || entry->value.type == VALUE_STRING))
        putchar('\n');
    if (models)
        add_model(json_append_object(models), path, &model, options);
    else if (entry)
        print_key(entry->value);
    else
        print_model(path, &model, options);
    return true;
}

bool run_show(Tool *tool, char **words) {
    ShowOptions options = {0};
    const Option table[] = {
        {"--no-metadata", NULL, parse_flag, &options.no_metadata, "leave out the metadata"},
        {"--no-tensors", NULL, parse_flag, &options.no_tensors, "leave out the tensors"},
        {"--full", NULL, parse_flag, &options.full, "do not cut long strings and arrays short"},
        {"--key", "KEY", parse_text, &options.key, "print only this key's value"},
        {0},
    };
    tool->usage = USAGE;
    tool->examples = EXAMPLES;
    TRY(start_command(tool, table, words) && expect_models(tool));
    options.json_models = tool->json ? cJSON_AddArrayToObject(tool_report(tool), "models") : NULL;
    return for_each_model(tool, show_model, &options);
}
