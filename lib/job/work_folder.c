// Names, finds and removes the files of a work folder. A file's name is a hash of all that decides its content.
#include "job/work_folder.h"

#include <inttypes.h>

static const char *file_named(const Analysis *analysis, const char *kind, uint64_t id) {
    return arena_format(analysis->arena, analysis->error, "%s/%s-%016" PRIx64, analysis->folder, kind, id);
}

const char *analysis_text_path(const Analysis *analysis) {
    uint64_t id = analysis->inputs.weights;
    hash_mix(&id, &analysis->own_text.fingerprint.settings, sizeof id);
    hash_mix(&id, GGUFKIT_VERSION, strlen(GGUFKIT_VERSION));
    return file_named(analysis, "text", id);
}

const char *analysis_sensitivity_path(const Analysis *analysis) {
    return file_named(analysis, "sensitivity", analysis->id);
}

static StringList list_folder(const Analysis *analysis) {
    Error ignored;
    StringList names = {0};
    folder_list(analysis->arena, analysis->folder, &names, &ignored);
    return names;
}

static bool holds_work(const Analysis *analysis) {
    const StringList names = list_folder(analysis);
    for (size_t i = 0; i < names.count; i++)
        if (text_matches_any(names.items[i],
                             "text-????????????????*|sensitivity-????????????????*|result-????????????????*"))
            return true;
    return false;
}

bool analysis_choose_folder(Analysis *analysis, const char *output) {
    analysis->folder = analysis->options.folder;
    if (!analysis->folder)
        TRY(analysis->folder = arena_format(analysis->arena, analysis->error, "%s.ggufkit-work", output));
    analysis->has_saved_work = holds_work(analysis);
    return true;
}

bool analysis_identify(Analysis *analysis, const Execution *execution) {
    Arena *arena = analysis->arena;
    const Model *model = &analysis->original->model;
    Progress progress = {.execution = execution, .total = model_tensor_bytes(model)};
    TRY(fingerprint_add_weights(arena, &analysis->inputs, model, &progress, analysis->error));

    // Sensitivities are shared by every type and size.
    Fingerprint measured = {.settings = analysis->inputs.weights};
    fingerprint_add_text(&measured, GGUFKIT_VERSION);
    fingerprint_add_model(&measured, model);
    const uint64_t counts[] = {analysis->chunks.count, analysis->sensitivity.chunks.count};
    fingerprint_add_chunks(&measured, analysis->text);
    fingerprint_add(&measured, counts, sizeof counts);
    fingerprint_add(&measured, &analysis->method.feeds_rows, sizeof(bool));
    fingerprint_add(&measured, &analysis->method.precision, sizeof(Precision));
    analysis->id = measured.settings;

    const char *saved = analysis_sensitivity_path(analysis);
    TRY(saved);
    analysis->sensitivity.file = work_file_find(arena, saved, analysis->sensitivity.size);
    return true;
}

bool analysis_find_result(const Analysis *analysis, Calibrated *result) {
    uint64_t id = analysis->id;
    hash_mix(&id, &analysis->inputs.settings, sizeof analysis->inputs.settings);
    for (size_t i = 0; i < result->target->tensors.count; i++)
        hash_mix(&id, &result->target->tensors.items[i].data->type, sizeof(TensorType));

    TRY(result->path = file_named(analysis, "result", id));
    result->file = work_file_find(analysis->arena, result->path, result->size);
    return true;
}

// What a killed run left beside a file starts with that file's name.
void analysis_remove_work(const Analysis *analysis, const char *result_path) {
    Error ignored;
    const char *own[] = {result_path, analysis_sensitivity_path(analysis), analysis_text_path(analysis)};
    const StringList names = list_folder(analysis);
    for (size_t i = 0; i < names.count; i++) {
        const char *path = arena_format(analysis->arena, &ignored, "%s/%s", analysis->folder, names.items[i]);
        for (size_t kind = 0; path && kind < COUNT_OF(own); kind++)
            if (own[kind] && text_starts_with(path, own[kind]))
                path_remove(path, &ignored);
    }
    path_remove(analysis->folder, &ignored);
}

void analysis_abandon(const Analysis *analysis) {
    Error ignored;
    if (analysis->folder && holds_work(analysis))
        error_append(analysis->error, "; the work so far is in %s, and the same command goes on from there",
                     analysis->folder);
    else if (analysis->folder && !analysis->options.folder)
        path_remove(analysis->folder, &ignored);
}
