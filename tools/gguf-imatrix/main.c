// gguf-imatrix: makes, combines and converts importance matrices.
#include "base/system.h"
#include "common/model_report.h"
#include "common/text_tool.h"
#include "job/imatrix_job.h"

#include <inttypes.h>
#include <strings.h>

#define USAGE                                                                                                       \
    "-m MODEL [-f TEXT...] [-o OUT] [options]\n\n"                                                                  \
    "Runs a GGUF, a set of shards or a Hugging Face folder on a text, and writes its importance matrix: the mean\n" \
    "squared activation at each input of each weight matrix. OUT is replaced after each batch of chunks, so an\n"   \
    "interrupted run leaves a usable file.\n"                                                                       \
    "Without -f, the model writes its own text. With only --in-file, it combines or converts existing files."
#define EXAMPLES                                                             \
    "  gguf-imatrix -m model-bf16.gguf -f calibration.txt -o imatrix.gguf\n" \
    "  gguf-imatrix --in-file prose.gguf --in-file code.dat -o both.gguf\n"  \
    "  gguf-imatrix --in-file imatrix.gguf --show-statistics\n"

static bool parse_format(Arena *arena, const char *value, void *target, Error *error) {
    *(bool *)target = strcasecmp(value, "dat") == 0;
    if (!*(bool *)target && strcasecmp(value, "gguf") != 0)
        FAIL_USAGE(error, "'%s' is not gguf or dat", value);
    return true;
}

static void print_coverage(const ActivationTotals *totals) {
    printf("%-32s %8s %10s %9s %8s %7s %11s %11s\n", "tensor", "columns", "tokens", "experts", "fewest", "active",
           "mean square", "largest");
    for (const Activations *entry = totals->entries.items; entry < totals->entries.items + totals->entries.count;
         entry++) {
        const Coverage coverage = coverage_of(entry);
        char experts[48] = "-";
        if (entry->experts > 1)
            snprintf(experts, sizeof experts, "%zu/%zu", coverage.experts_seen, entry->experts);
        print_padded(entry->name, 32);
        printf(" %8zu %10.0f %9s %8.0f %6.1f%% %11.4g %11.4g\n", entry->columns, coverage.tokens, experts,
               coverage.fewest_tokens, 100 * coverage.active_share, coverage.mean_square, coverage.largest_square);
    }
}

static void report_json(Tool *tool, const ImatrixJob *job) {
    cJSON *report = tool_report(tool);
    if (job->options.output)
        json_add_text(report, "output", job->options.output);
    json_add_unsigned(report, "chunks", job->totals.chunk_count);
    json_add_unsigned(report, "chunk_tokens", job->totals.chunk_size);
    json_add_texts(report, "datasets", &job->totals.datasets);
    if (job->scores.count)
        json_add_estimate(report, "perplexity", scores_summary(job->scores).perplexity);
    cJSON_AddNumberToObject(report, "seconds", system_seconds() - tool->started);
    json_add_notes(report, &job->notes);
    cJSON *tensors = cJSON_AddArrayToObject(report, "tensors");
    for (size_t i = 0; i < job->totals.entries.count; i++) {
        const Activations *entry = &job->totals.entries.items[i];
        const Coverage coverage = coverage_of(entry);
        cJSON *item = json_append_object(tensors);
        json_add_text(item, "name", entry->name);
        json_add_unsigned(item, "columns", entry->columns);
        cJSON_AddItemToObject(item, "tokens", cJSON_CreateDoubleArray(entry->counts, (int)entry->experts));
        cJSON_AddNumberToObject(item, "active_share", coverage.active_share);
        cJSON_AddNumberToObject(item, "mean_square", coverage.mean_square);
        cJSON_AddNumberToObject(item, "largest_square", coverage.largest_square);
    }
}

static void report(Tool *tool, const ImatrixJob *job, bool statistics) {
    if (tool->json) {
        report_json(tool, job);
        return;
    }
    if (statistics)
        print_coverage(&job->totals);
    if (job->scores.count && !tool->quiet)
        print_perplexity(job->scores, job->chunks.length, false);
    if (job->options.output && !tool->quiet)
        print_line(stdout, "%s: %zu tensors, %" PRIu64 " chunks of %" PRIu64 " tokens, %.2f s", job->options.output,
                   job->totals.entries.count, job->totals.chunk_count, job->totals.chunk_size,
                   system_seconds() - tool->started);
}

static bool run(Tool *tool, ImatrixOptions *options, bool statistics) {
    TRY(gather_model_paths(tool, &options->model));
    // llama-imatrix wants a model even where it does not use one.
    options->model = options->run.text.paths.count || !options->earlier_files.count ? options->model : NULL;
    if (!options->model && (options->run.text.paths.count || !options->earlier_files.count))
        FAIL_USAGE(&tool->error, "-m MODEL is needed, or else --in-file");
    if (!options->output && (options->model || !statistics))
        options->output = "imatrix.gguf";
    options->run.strict = tool->strict;
    options->allowed_warnings = tool->allowed_warnings;
    ImatrixJob job;
    TRY(imatrix_job_plan(&tool->arena, options, &tool->execution, &job, &tool->error));
    tool_print_notes(tool, &job.notes);
    ProgressDisplay display;
    Execution execution = tool_execution(tool, &display);
    bool done = imatrix_job_identify(&tool->arena, &job, &execution, &tool->error);
    progress_end(&display);
    TRY(done);

    execution = tool_token_execution(tool, &display);
    done = imatrix_job_run(&tool->arena, &job, &execution, &tool->error);
    progress_end(&display);
    TRY(done);
    tool_print_notes(tool, &job.notes);
    report(tool, &job, statistics);
    return true;
}

int main(int argc, char **argv) {
    Tool tool = {"gguf-imatrix", USAGE, EXAMPLES};
    ImatrixOptions options = {0};
    bool statistics = false, always_done = false;
    const OptionTable own = {{
        {"-m, --model", "MODEL", parse_text, &options.model, "the model to run"},
        {"-o, --output, --output-file", "OUT", parse_text, &options.output, "default: imatrix.gguf"},
        {"--output-format", "FORMAT", parse_format, &options.as_dat, "gguf (default), or the older dat"},
        {"--in-file", "FILE,...", parse_paths, &options.earlier_files, "combine with an existing imatrix"},
        {"--chunk, --from-chunk", "N", parse_count, &options.run.text.skipped, "skip the first N chunks"},
        {"-ofreq, --output-frequency", "N", parse_count, &options.most_between_snapshots,
         "replace OUT at least every N chunks"},
        {"--save-frequency", "N", parse_count, &options.between_copies, "also keep a copy every N chunks, as OUT.at_N"},
        {"--no-ppl", NULL, parse_flag, &options.skip_perplexity, "save time by not measuring perplexity"},
        {"--show-statistics", NULL, parse_flag, &statistics,
         "list each tensor's token count and activation statistics"},
        {"--process-output, --ppl", NULL, parse_flag, &always_done},
    }};
    OptionSet tables = {0};
    option_set_add(&tables, own);
    option_set_add(&tables, text_options(&options.run));
    option_set_add(&tables, own_text_options(&options.run.own_text));
    option_set_add(&tables, adapter_options(&options.run.adapters));
    option_set_add(&tables, runtime_options(&tool));
    return tool_finish(&tool, tool_start(&tool, tables.list, argv) && run(&tool, &options, statistics));
}
