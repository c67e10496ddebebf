// Reports a job as text or JSON.
#include "common/job_report.h"

#include "base/system.h"
#include "common/model_report.h"

#include <inttypes.h>
#include <math.h>

static const char *shard_status(const Job *job, const Shard *shard) {
    if (shard->action == SHARD_OTHER_PART)
        return "other part";
    if (!shard_needs_writing(shard) && shard->action != SHARD_PATCH)
        return "kept";
    return job->options->dry_run || job->options->analysis.only ? "planned" : "written";
}

static bool has_errors(const Job *job) { return job->options->recipe.measure && !job->options->dry_run; }

static void print_tensors(const Job *job, const JobOutput *output) {
    const Model *model = &output->model;
    const int width = name_column_width(model);
    printf("%-*s  %-16s %-7s %-7s %9s  %s\n", width, "tensor", "shape", "from", "to", "size",
           has_errors(job) ? DIFFERENCE_HEADING : "chosen by");
    for (size_t i = 0; i < model->tensors.count; i++) {
        const Tensor *data = model->tensors.items[i].data;
        const Decision *decision = &output->decisions[i];
        print_padded(model->tensors.items[i].name, width);
        printf("  %-16s %-7s %-7s %9s  ", shape_text(&data->shape).text, type_name(decision->source_type),
               type_name(data->type), text_from_size(tensor_bytes(data)).text);
        if (has_errors(job))
            print_difference(&decision->error);
        else if (decision->wanted_type != data->type)
            print_line(stdout,
                       decision->raised ? "%s; raised from %s for lack of an imatrix entry" : "%s; fallback from %s",
                       decision->reason, type_name(decision->wanted_type));
        else
            print_line(stdout, "%s", decision->reason);
    }
}

// Each changed tensor counts alike, so that a replaced embedding cannot hide the fate of the factors.
typedef struct {
    size_t tensors;
    double share, standard_error;
    bool from_quantized, to_quantized;
} MeanSurvival;

// Rounding errors that have nothing to do with the change still shift its projection, by noise / sqrt(weights).
static MeanSurvival mean_survival(const JobOutput *output) {
    MeanSurvival mean = {0};
    double variance = 0;
    for (size_t i = 0; i < output->model.tensors.count; i++) {
        const Decision *decision = &output->decisions[i];
        if (!(decision->survival.intended.error_squares > 0))
            continue;
        mean.tensors++;
        mean.share += survival_share(&decision->survival);
        variance += pow(survival_noise(&decision->survival), 2) / (double)decision->survival.intended.count;
        mean.from_quantized |= type_is_quantized(decision->source_type);
        mean.to_quantized |= type_is_quantized(output->model.tensors.items[i].data->type);
    }
    mean.share /= fmax((double)mean.tensors, 1);
    mean.standard_error = sqrt(variance) / fmax((double)mean.tensors, 1);
    return mean;
}

static const char *remedy(MeanSurvival mean) {
    if (!mean.to_quantized)
        return "write F32 instead";
    return mean.from_quantized ? "merge into the unquantized base, or write F16"
                               : "write a larger type, such as Q8_0 or F16";
}

// The rounding error itself is no fault of the merge: any model of that type has as much.
static void print_survival(const Tool *tool, const JobOutput *output, const char *path) {
    const double most_standard_error = 0.1;
    const MeanSurvival mean = mean_survival(output);
    const double percent = 100 * fmin(fmax(mean.share, 0), 1);
    if (!mean.tensors)
        return;

    if (mean.share + 2 * mean.standard_error < LEAST_GOOD_SURVIVAL)
        print_line(stderr, "%s: warning: %s: the merge is weak: only %.1f%% of the change survived rounding; %s",
                   tool->name, path, percent, remedy(mean));
    else if (mean.standard_error > most_standard_error)
        print_line(stderr,
                   "%s: warning: %s: the merge is doubtful: the change is too small to be told from rounding error; %s",
                   tool->name, path, remedy(mean));
    else if (!tool->quiet)
        printf("the merge is good: %.1f%% of the change survived rounding\n", percent);
}

static void print_output(const Tool *tool, const Job *job, size_t index) {
    const JobOutput *output = &job->outputs[index];
    const Plan *plan = &job->plans[index];
    const bool dry_run = job->options->dry_run;
    if (output->decisions && (dry_run || has_errors(job)))
        print_tensors(job, output);
    if (output->decisions && !dry_run)
        print_survival(tool, output, plan->shards.items[0].path);
    if (tool->quiet && !dry_run)
        return;
    for (const Shard *shard = plan->shards.items; plan->is_set && shard < plan->shards.items + plan->shards.count;
         shard++)
        print_line(stdout, "%s: %zu tensors, %" PRIu64 " bytes, %s", shard->path, shard->header.tensors.count,
                   shard->size, shard_status(job, shard));
    if (plan->is_set)
        printf("%zu shard%s", plan->shards.count, plan->shards.count == 1 ? "" : "s");
    else
        print_escaped(stdout, plan->shards.items[0].path, strlen(plan->shards.items[0].path));
    printf(": %s%s%s (%" PRIu64 " bytes), %.2f bits per weight, ", output->preset ? output->type_label : "",
           output->preset ? ", " : "", text_from_size(plan->size).text, plan->size, model_bits(&output->model));
    if (dry_run)
        puts("dry run");
    else
        printf("%.2f s\n", system_seconds() - tool->started);
}

static void add_tensor(cJSON *item, const Job *job, const ModelTensor *tensor, const Decision *decision) {
    json_add_tensor(item, tensor);
    json_add_text(item, "source_type", type_name(decision->source_type));
    json_add_text(item, "reason", decision->reason);
    if (decision->wanted_type != tensor->data->type)
        json_add_text(item, decision->raised ? "raised_from" : "fallback_from", type_name(decision->wanted_type));
    cJSON_AddBoolToObject(item, "imatrix", decision->uses_imatrix);
    if (tensor->unmerged && !job->options->dry_run) {
        cJSON *change = cJSON_AddObjectToObject(item, "change");
        cJSON_AddNumberToObject(change, "relative", difference_relative(&decision->survival.intended));
        cJSON_AddNumberToObject(change, "survived", survival_share(&decision->survival));
        cJSON_AddNumberToObject(change, "rounding", survival_noise(&decision->survival));
    }
    if (has_errors(job))
        json_add_difference(item, &decision->error);
}

static void add_output(cJSON *item, const Job *job, size_t index) {
    const JobOutput *output = &job->outputs[index];
    const Plan *plan = &job->plans[index];
    json_add_text(item, "path", plan->shards.items[0].path);
    if (output->preset) {
        json_add_text(item, "type", output->type_name);
        json_add_text(item, "type_label", output->type_label);
    }
    json_add_unsigned(item, "bytes", plan->size);
    json_add_unsigned(item, "weights", model_weights(&output->model));
    cJSON_AddNumberToObject(item, "bits_per_weight", model_bits(&output->model));
    if (output->predicted_divergence > 0)
        cJSON_AddNumberToObject(item, "predicted_kld", output->predicted_divergence);
    if (plan->is_set)
        json_add_text(item, "set_id", plan->set_id);
    cJSON *files = cJSON_AddArrayToObject(item, "files");
    for (const Shard *shard = plan->shards.items; shard < plan->shards.items + plan->shards.count; shard++) {
        cJSON *file = json_append_object(files);
        json_add_text(file, "path", shard->path);
        json_add_unsigned(file, "bytes", shard->size);
        json_add_unsigned(file, "tensors", shard->header.tensors.count);
        json_add_text(file, "status", shard_status(job, shard));
    }
    cJSON *tensors = output->decisions ? cJSON_AddArrayToObject(item, "tensors") : NULL;
    for (size_t i = 0; tensors && i < output->model.tensors.count; i++)
        add_tensor(json_append_object(tensors), job, &output->model.tensors.items[i], &output->decisions[i]);
}

void report_job(Tool *tool, const Job *job) {
    if (!tool->json && job->options->analysis.only && !job->options->dry_run) {
        if (!tool->quiet)
            print_line(stdout, "%s: analysed, %.2f s", job->analysis.folder, system_seconds() - tool->started);
        return;
    }
    if (!tool->json) {
        for (size_t i = 0; i < job->output_count; i++)
            print_output(tool, job, i);
        return;
    }
    cJSON *report = tool_report(tool);
    json_add_text(report, "input", job->options->input);
    cJSON_AddBoolToObject(report, "dry_run", job->options->dry_run);
    cJSON_AddNumberToObject(report, "seconds", system_seconds() - tool->started);
    if (job->needs.memory) {
        cJSON *needs = cJSON_AddObjectToObject(report, "calibration_needs");
        cJSON_AddNumberToObject(needs, "seconds", job->needs.seconds);
        json_add_unsigned(needs, "memory_bytes", job->needs.memory);
        json_add_unsigned(needs, "scratch_bytes", job->needs.scratch);
    }
    json_add_notes(report, &job->notes);
    cJSON *outputs = cJSON_AddArrayToObject(report, "outputs");
    for (size_t i = 0; i < job->output_count; i++)
        add_output(json_append_object(outputs), job, i);
}
