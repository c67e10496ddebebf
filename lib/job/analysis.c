// Opens the network and the text of an analysis, and says what is left to do.
#include "job/analysis.h"

#include "calibrate/distill.h"
#include "job/analysis_text.h"
#include "loadable/loadable.h"
#include "network/open.h"
#include "stream/ops.h"

enum { LEAST_MEASURED_TOKENS = 2048 };

static void fingerprint_settings(Analysis *analysis) {
    const uint64_t settings[] = {analysis->effort, analysis->options.distill};
    fingerprint_add_model(&analysis->inputs, &analysis->original->model);
    fingerprint_add(&analysis->inputs, settings, sizeof settings);
    fingerprint_add_chunks(&analysis->inputs, analysis->text);
}

bool analysis_open(Analysis *analysis, const Model *source, const char *path, Isa isa) {
    Arena *arena = analysis->arena;
    Error *error = analysis->error;
    if (!model_check_complete(arena, source, error))
        FAIL_WITHIN(error, "%s", path);

    const size_t length = chunk_length_of(&analysis->options.text);
    TRY(chunks_check_length(length, error));
    analysis->original = network_open(arena, source, path, length, error);
    if (!analysis->original)
        RETURN_FAILURE_AFTER(error_append(error, "; without %s it can still be quantized, with --imatrix too",
                                          analysis_option(&analysis->options)));

    TRY(analysis_plan_text(analysis, isa));
    fingerprint_settings(analysis);

    analysis->method = method_of(analysis->effort);
    const Chunks all = analysis->chunks;
    const size_t count = divide_up(all.count, analysis->method.chunks_per_measured);
    const Chunks measured = chunks_slice(all, 0, max_u64(count, divide_up(LEAST_MEASURED_TOKENS, all.length)));
    TRY(sensitivity_lay_out(arena, analysis->original, measured, analysis->method, &analysis->sensitivity, error));
    analysis->costs =
        cost_model(analysis->original, &analysis->sensitivity, analysis->method, chunks_tokens(analysis->chunks));
    return true;
}

bool analysis_share_importance(const Analysis *analysis, Importance *importance) {
    const Sensitivity *sensitivity = &analysis->sensitivity;
    importance->by_calibration = true;
    for (size_t i = 0; i < analysis->original->model.tensors.count; i++) {
        TensorImportance *tensor = &importance->tensors[i];
        tensor->calibrated = sensitivity_covers(sensitivity, i);
        if (!tensor->calibrated || !sensitivity->file)
            continue;

        const MatrixSensitivity *matrix = &sensitivity->matrices[i];
        const Shape shape = {.rank = 1, .sizes = {matrix->columns}};
        TRY(tensor->absolute = tensor_from_file(analysis->arena, &sensitivity->file->input, matrix->importance,
                                                TYPE_F32, shape, analysis->error));
    }
    return true;
}

bool analysis_shares_passes(const Analysis *analysis) {
    return !analysis->method.corrects && !analysis->options.distill;
}

uint64_t analysis_work(const Analysis *analysis, size_t missing_results) {
    const Network *network = analysis->original;
    const size_t runs = analysis_shares_passes(analysis) ? min_u64(missing_results, 1) : missing_results;
    uint64_t work = 0;
    for (size_t i = 0; runs && i < network->model.tensors.count; i++)
        work += runs * cost_of_tensor(&analysis->costs, i, missing_results / runs);

    if (own_text_is_wanted(&analysis->own_text))
        work += generator_work(&analysis->own_text.generator, 0);

    uint64_t tokens = 0;
    if (analysis->options.distill)
        tokens += missing_results * DISTILL_WORK * chunks_tokens(analysis->chunks);
    if (!analysis->sensitivity.file)
        tokens += BACKWARD_WORK * chunks_tokens(analysis->sensitivity.chunks);
    return work + tokens * network_steps(network);
}
