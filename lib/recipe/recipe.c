// Turns chosen types into graphs and metadata.
#include "recipe/recipe.h"

#include "base/numbers.h"
#include "recipe/choose.h"
#include "recipe/mixes.h"
#include "recipe/type_label.h"
#include "stream/ops.h"

static const Tensor *convert(Arena *arena, const ModelTensor *tensor, TensorType type, const RecipeOptions *options,
                             const Importance *importance, size_t index, Decision *decision, Error *error) {
    if (type == tensor->data->type && !tensor->unmerged)
        return tensor_checked(arena, tensor->data, error);
    if (type_is_quantized(tensor->data->type) && !options->allow_requantize)
        FAIL(error,
             "it is already %s, and converting it again adds error; start from the original model, or use "
             "--allow-requantize",
             type_name(tensor->data->type));
    Encoding encoding = {type, options->effort, .measured = options->measure ? &decision->error : NULL,
                         tensor->unmerged, &decision->survival};
    encoding.keeps_grids = type_is_quantized(type) && grid_is_used(&options->grids[index], type);
    encoding.is_exact = encoding.keeps_grids && grid_is_kept(&options->grids[index], type);
    const TensorImportance *found = &importance->tensors[index];
    decision->uses_imatrix = found->measured && type_is_quantized(type);
    if (decision->uses_imatrix)
        encoding.importance = found->measured;
    else if (type_is_quantized(type) && (importance->entries_used || !type_has_plain_rounding(type)))
        encoding.importance = found->estimate;
    return tensor_encode(arena, tensor->data, encoding, error);
}

// Keys are removed first so that they end up last, where llama-quantize puts them.
static bool append_u32(Arena *arena, Metadata *metadata, const char *key, uint64_t number, Error *error) {
    metadata_remove(metadata, key);
    return metadata_set_number(arena, metadata, key, VALUE_U32, min_u64(number, UINT32_MAX), error);
}

// Only the files' own names are recorded, so that the output does not depend on where they were kept.
static bool record_imatrix(Arena *arena, Metadata *metadata, const Importance *importance, bool used, Error *error) {
    const char *const keys[] = {"quantize.imatrix.file", "quantize.imatrix.dataset", "quantize.imatrix.entries_count",
                                "quantize.imatrix.chunks_count"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        metadata_remove(metadata, keys[i]);
    if (!used)
        return true;
    const Imatrix *imatrix = &importance->imatrix;
    const char *dataset = path_base_name(imatrix->datasets.count ? imatrix->datasets.items[0] : "");
    const char *backslash = strrchr(dataset, '\\');
    return metadata_set_string(arena, metadata, keys[0], path_base_name(imatrix->path), error) &&
           (!*dataset || metadata_set_string(arena, metadata, keys[1], backslash ? backslash + 1 : dataset, error)) &&
           append_u32(arena, metadata, keys[2], importance->entries_used, error) &&
           (!imatrix->chunk_count || append_u32(arena, metadata, keys[3], imatrix->chunk_count, error));
}

static void forget_calibration(Metadata *metadata) {
    metadata_remove(metadata, KEY_CALIBRATION_DATASET);
    metadata_remove(metadata, KEY_CALIBRATION_CHUNKS);
    metadata_remove(metadata, KEY_CALIBRATION_FINGERPRINT);
}

static Mix main_mix(const Model *model) {
    uint64_t weights[TYPE_COUNT] = {0};
    TensorType most = TYPE_F32;
    for (size_t i = 0; i < model->tensors.count; i++) {
        const Tensor *data = model->tensors.items[i].data;
        weights[data->type] += tensor_weights(data);
        most = weights[data->type] > weights[most] ? data->type : most;
    }
    return preset_of_type(most)->mix;
}

static bool record_file_type(Arena *arena, Model *model, const Preset *preset, Error *error) {
    metadata_remove(&model->metadata, KEY_TYPE_LABEL);
    if (preset->mix != MIX_AUTO)
        return append_u32(arena, &model->metadata, KEY_FILE_TYPE, preset->mix, error);
    TRY(append_u32(arena, &model->metadata, KEY_FILE_TYPE, main_mix(model), error));
    return metadata_set_string(arena, &model->metadata, KEY_TYPE_LABEL, MIXED_LABEL, error);
}

static bool spend_budget(Arena *arena, const Model *model, Budget *budget, Decision *decisions, Error *error) {
    TensorType *types = ARENA_NEW(arena, TensorType, model->tensors.count, error);
    TRY(types);
    for (size_t i = 0; i < model->tensors.count; i++)
        types[i] = decisions[i].is_open
                       ? ANY_TYPE
                       : type_for_rows(decisions[i].wanted_type, tensor_columns(model->tensors.items[i].data));
    TRY(budget_choose(arena, model, budget, types, error));
    for (size_t i = 0; i < model->tensors.count; i++) {
        decisions[i].wanted_type = decisions[i].is_open ? types[i] : decisions[i].wanted_type;
        decisions[i].reason = decisions[i].is_open ? "size target" : decisions[i].reason;
    }
    return true;
}

typedef struct {
    Tally fallbacks, raised, unguided, lacking;
} Departures;

// Adjusts the wanted type to the tensor's rows, and to the lack of an imatrix entry.
static TensorType settle_type(const ModelTensor *tensor, const Preset *preset, bool has_imatrix, bool has_entry,
                              bool language_model, Decision *decision, Departures *departures) {
    const TensorType type = type_for_rows(decision->wanted_type, tensor_columns(tensor->data));
    if (type != decision->wanted_type) {
        tally_add(&departures->fallbacks, tensor->name);
        // Nothing is known of such a model's range, and F16 would save no space.
        return type == TYPE_F16 && decision->source_type == TYPE_BF16 && !language_model ? TYPE_BF16 : type;
    }
    const Role role = role_of(tensor->name);
    const TensorType safe_type = type_without_imatrix(type);
    if (has_entry || type == tensor->data->type || role == ROLE_OUTPUT || role == ROLE_EMBEDDING)
        return type;
    if (decision->by_user && safe_type != type)
        tally_add(&departures->unguided, tensor->name);
    if (decision->by_user)
        return type;
    if (!has_imatrix && (safe_type != type || (preset->mix == MIX_Q2_K_S && type == TYPE_Q2_K)))
        tally_add(&departures->lacking, tensor->name);
    decision->raised = has_imatrix && safe_type != type;
    if (decision->raised)
        tally_add(&departures->raised, tensor->name);
    return decision->raised ? safe_type : type;
}

static bool report_departures(const Departures *departures, const Preset *preset, bool plan_only, Notes *notes,
                              Error *error) {
    if (departures->lacking.count) {
        error_set(error, ERROR_FAILED,
                  "%s needs an importance matrix for this model; make one with gguf-imatrix and pass it with "
                  "--imatrix, or use --self-calibrate",
                  preset->name);
        TRY(plan_only && notes_add(notes, NOTE_WARNING, error, "%s", error->message));
    }
    return notes_add_tally(notes, WARNING_ROW_FALLBACK, departures->fallbacks,
                           "rows do not fit the chosen type's blocks, so a larger type is used for", error) &&
           notes_add_tally(notes, WARNING_RAISED_TYPE, departures->raised,
                           "the chosen type needs an imatrix entry, so a larger type is used for", error) &&
           notes_add_tally(notes, WARNING_UNGUIDED_TYPE, departures->unguided,
                           "a rule asks for a type that is poor without an imatrix entry, for", error);
}

bool recipe_may_quantize(const Preset *preset, const RecipeOptions *options) {
    const bool user_chooses = options->rules.count || options->output_type.given || options->embedding_type.given;
    return user_chooses || preset->mix == MIX_AUTO || type_is_quantized(preset->base);
}

bool recipe_apply(Arena *arena, Model *model, const Preset *preset, const RecipeOptions *options, Budget *budget,
                  const Importance *importance, Decision *decisions, Notes *notes, Error *error) {
    const bool guided = importance->entries_used || importance->by_calibration;
    TRY(choose_types(arena, model, preset, options, guided, decisions, notes, error));
    TRY(preset->mix != MIX_AUTO || spend_budget(arena, model, budget, decisions, error));
    const bool language_model = is_language_model(model);
    Departures departures = {0};
    bool converted = false, merged = false, used_imatrix = false;
    for (size_t i = 0; i < model->tensors.count; i++) {
        ModelTensor *tensor = &model->tensors.items[i];
        Decision *decision = &decisions[i];
        const TensorType type =
            settle_type(tensor, preset, guided, importance->tensors[i].calibrated || importance->tensors[i].measured,
                        language_model, decision, &departures);
        const Tensor *result = convert(arena, tensor, type, options, importance, i, decision, error);
        if (!result)
            return model_blame_tensor(tensor, error);
        tensor->data = result;
        converted |= type != decision->source_type;
        merged |= tensor->unmerged != NULL;
        used_imatrix |= decision->uses_imatrix;
    }
    TRY(report_departures(&departures, preset, options->plan_only, notes, error));
    if (importance->imatrix.path && !used_imatrix)
        TRY(notes_add(notes, WARNING_NO_EFFECT, error,
                      "--imatrix has no effect: it covers no tensor that is quantized to %s", preset->name));

    Metadata *metadata = &model->metadata;
    if (converted || preset->mix != MIX_COPY)
        TRY(append_u32(arena, metadata, KEY_QUANTIZATION_VERSION, 2, error));
    if (preset->mix != MIX_COPY)
        TRY(record_file_type(arena, model, preset, error));
    if (converted || merged)
        forget_calibration(metadata);
    return !converted || record_imatrix(arena, metadata, importance, used_imatrix, error);
}
