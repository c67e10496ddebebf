// Decides, before the work, whether an evaluation may write its file of logits and its page.
#include "job/eval_job.h"

#include "base/numbers.h"
#include "stream/ops.h"

static bool logits_fit(Arena *arena, const SideFile *side) {
    const EvalJob *job = side->context;
    Error ignored;
    const InputFile *file = input_open(arena, side->path, &ignored);
    const size_t vocabulary = job->models[0].network->vocabulary;
    if (!job->has_text)
        return file && file->status.size == logits_file_size(vocabulary, job->chunks);
    return file && logits_file_fits(file, vocabulary, job->chunks);
}

static bool check_logits(Arena *arena, EvalJob *job, Error *error) {
    const uint64_t size = logits_file_size(job->models[0].network->vocabulary, job->chunks);
    job->logits_output = (SideFile){.path = job->options.logits_path, .is_own_result = logits_fit, .context = job};
    return side_file_check(arena, &job->logits_output, size, &job->options.run.destination, error);
}

bool eval_job_complete_text(Arena *arena, EvalJob *job, const Execution *execution, Error *error) {
    if (job->has_text)
        return true;
    TRY(own_text_make(arena, &job->own_text, execution, error));
    job->has_text = true;
    if (job->logits_output.path)
        TRY(check_logits(arena, job, error));
    return true;
}

// The models, and then any reference.
static size_t network_total(const EvalJob *job) { return job->options.models.count + (job->reference != NULL); }
static const Network *network_at(const EvalJob *job, size_t index) {
    return index < job->options.models.count ? job->models[index].network : job->reference;
}

static bool check_page(Arena *arena, EvalJob *job, Error *error) {
    job->page = (SideFile){
        .path = job->options.page_path, .is_own_result = side_file_has_trailer, .trailer = &job->fingerprint};
    return side_file_check(arena, &job->page, 0, &job->options.run.destination, error);
}

bool eval_job_check_outputs(Arena *arena, EvalJob *job, Error *error) {
    const EvalOptions *options = &job->options;
    const bool writes_logits = options->logits_path && !options->reads_logits;
    const char *others[] = {options->logits_path, options->page_path}, *saved = options->run.own_text.save_path;
    for (size_t i = 0; saved && i < COUNT_OF(others); i++)
        if (others[i] && paths_are_one_name(saved, others[i]))
            FAIL_USAGE(error, "--save-text names the same file as another output");

    if (writes_logits)
        TRY(check_logits(arena, job, error));
    if (!options->page_path)
        return true;
    if (writes_logits && paths_are_one_name(options->page_path, options->logits_path))
        FAIL_USAGE(error, "--html names the same file as --kl-divergence-base");

    fingerprint_add(&job->fingerprint, &(uint64_t){options->models.count}, sizeof(uint64_t));
    fingerprint_add_chunks(&job->fingerprint, job->chunks);
    for (size_t i = 0; i < network_total(job); i++) {
        fingerprint_add_text(&job->fingerprint, path_base_name(network_at(job, i)->path));
        fingerprint_add_model(&job->fingerprint, &network_at(job, i)->model);
    }
    return check_page(arena, job, error);
}

// The file is hashed as a model with one tensor of bytes.
static bool fingerprint_logits(Arena *arena, const InputFile *logits, Fingerprint *fingerprint, Progress *progress,
                               Error *error) {
    const Shape shape = {.rank = 1, .sizes = {logits->status.size}};
    ModelTensor bytes = {.source_name = "logits", .file = logits};
    TRY(bytes.data = tensor_from_file(arena, logits, 0, TYPE_I8, shape, error));

    const Model stored = {.tensors = {.items = &bytes, .count = 1}};
    return fingerprint_add_weights(arena, fingerprint, &stored, progress, error);
}

bool eval_job_identify(Arena *arena, EvalJob *job, const Execution *execution, Error *error) {
    if (!job->options.page_path)
        return true;
    const InputFile *logits = job->logits.input;
    Progress progress = {.execution = execution, .total = logits ? logits->status.size : 0};
    for (size_t i = 0; i < network_total(job); i++)
        progress.total += model_tensor_bytes(&network_at(job, i)->model);

    for (size_t i = 0; i < network_total(job); i++)
        TRY(fingerprint_add_weights(arena, &job->fingerprint, &network_at(job, i)->model, &progress, error));
    if (logits)
        TRY(fingerprint_logits(arena, logits, &job->fingerprint, &progress, error));
    return check_page(arena, job, error);
}
