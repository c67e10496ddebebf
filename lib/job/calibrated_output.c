// Gives an output its calibrated tensors, and the keys that say how it was made.
#include "job/calibrated_output.h"

#include "job/work_folder.h"
#include "stream/ops.h"

// Calibration only changes how matrices are rounded to block types.
static bool quantizes_a_matrix(const Analysis *analysis, const JobOutput *output) {
    for (size_t i = 0; i < output->model.tensors.count; i++)
        if (calibration_quantizes(analysis->original, &output->model, &analysis->sensitivity, i))
            return true;
    return false;
}

// The types that a size target chooses are not known before the work, so the target stands for them.
static Fingerprint fingerprint_of(const Job *job, const JobOutput *output) {
    const bool to_size = output->preset->mix == MIX_AUTO;
    Fingerprint fingerprint = job->analysis.inputs;
    fingerprint_add(&fingerprint, &output->preset->mix, sizeof(Mix));
    if (to_size) {
        fingerprint_add(&fingerprint, &output->target.bytes, sizeof output->target.bytes);
        fingerprint_add(&fingerprint, &output->target.bits, sizeof output->target.bits);
    }
    for (size_t i = 0; i < output->model.tensors.count; i++) {
        const bool is_open = to_size && output->decisions[i].is_open;
        const TensorType type = is_open ? ANY_TYPE : output->model.tensors.items[i].data->type;
        fingerprint_add(&fingerprint, &type, sizeof type);
    }
    return fingerprint;
}

static bool record_calibration(Arena *arena, const Analysis *analysis, JobOutput *output, Error *error) {
    Metadata *metadata = &output->model.metadata;
    TRY(metadata_set_string(arena, metadata, KEY_CALIBRATION_DATASET, analysis->text_names, error));
    TRY(metadata_set_number(arena, metadata, KEY_CALIBRATION_CHUNKS, VALUE_U32,
                            min_u64(analysis->chunks.count, UINT32_MAX), error));
    return metadata_set_string(arena, metadata, KEY_CALIBRATION_FINGERPRINT,
                               fingerprint_text(&output->fingerprint).text, error);
}

// Until the result exists, the plan is made from the plainly quantized tensors, which have the same sizes.
bool job_use_calibration(Arena *arena, Job *job, JobOutput *output, Error *error) {
    const Analysis *analysis = &job->analysis;
    Model *model = &output->model;
    output->is_calibrated = output->preset->mix == MIX_AUTO || quantizes_a_matrix(analysis, output);
    if (!output->is_calibrated)
        return true;
    output->fingerprint = fingerprint_of(job, output);
    TRY(record_calibration(arena, analysis, output, error));

    TRY(calibrated_lay_out(arena, analysis->original, model, &analysis->sensitivity, analysis->options.distill,
                           &output->calibrated, error));
    if (analysis->inputs.has_weights)
        TRY(analysis_find_result(analysis, &output->calibrated));
    if (!output->calibrated.file)
        return true;

    for (size_t i = 0; i < model->tensors.count; i++) {
        if (!calibrated_holds(&output->calibrated, i))
            continue;
        ModelTensor *tensor = &model->tensors.items[i];
        const Tensor *stored = calibrated_tensor(arena, &output->calibrated, i, error);
        TRY(stored);
        TRY(tensor->data = tensor_encoded_as(arena, tensor->data, stored, error));
    }
    return true;
}
