// gguf-eval: measures perplexity, and how far models are from a reference.
#include "base/system.h"
#include "common/model_report.h"
#include "gguf-eval/report.h"
#include "recipe/type_label.h"

#define USAGE                                                                                                        \
    "-m MODEL... [--reference MODEL] [-f TEXT...] [options]\n\n"                                                     \
    "Measures each model's perplexity and, against a reference, its KL divergence and how often it picks the same\n" \
    "top token. A MODEL is a GGUF, a set of shards or a Hugging Face folder. Without -f, the reference writes the "  \
    "text."
#define EXAMPLES                                                                                      \
    "  gguf-eval -m model-Q4_K_M.gguf --reference model-bf16.gguf -f held-out.txt --max-kld 0.05\n"   \
    "  gguf-eval -m model-*Q*.gguf --reference model-bf16.gguf -f held-out.txt --html quality.html\n" \
    "  gguf-eval -m model-Q4_K_M.gguf --kl-divergence --kl-divergence-base base.kld\n"

typedef struct {
    EvalOptions job;
    double max_divergence, max_ratio;
} Settings;

static bool check_usage(Tool *tool, Settings *settings) {
    EvalOptions *job = &settings->job;
    Error *error = &tool->error;
    for (size_t i = 0; i < tool->operands.count; i++)
        TRY_APPEND(&tool->arena, &job->models, error, tool->operands.items[i]);
    shard_paths_collapse(&job->models);
    if (!job->models.count)
        FAIL_USAGE(error, "-m MODEL is needed");
    if (job->reads_logits && !job->logits_path)
        FAIL_USAGE(error,
                   "--kl-divergence needs --kl-divergence-base FILE; to compare two models directly, use --reference");
    if (job->logits_path && job->reference)
        FAIL_USAGE(error, "--reference and --kl-divergence-base cannot be used together");
    if (job->logits_path && !job->reads_logits && job->models.count > 1)
        FAIL_USAGE(error, "a file of logits is written from one model; add --kl-divergence to read it");
    if ((settings->max_divergence > 0 || settings->max_ratio > 0) && !job->reference && !job->reads_logits)
        FAIL_USAGE(error, "--max-kld and --max-ppl-ratio need --reference or --kl-divergence");
    if (job->reference_adapters.count && !job->reference)
        FAIL_USAGE(error, "--reference-lora needs --reference");
    job->run.strict = tool->strict;
    job->allowed_warnings = tool->allowed_warnings;
    return true;
}

static bool collect_results(Tool *tool, const EvalJob *job, Results *results) {
    const EvalOptions *options = &job->options;
    Result *items = ARENA_NEW(&tool->arena, Result, options->models.count, &tool->error);
    const char *text = options->reads_logits ? options->logits_path : OWN_TEXT_NAME;
    if (!options->reads_logits && options->run.text.paths.count)
        text = path_base_names(&tool->arena, &options->run.text.paths, &tool->error);
    TRY(items && text);
    *results = (Results){items, options->models.count,
                         options->reads_logits ? options->logits_path : options->reference, text, job->chunks};
    for (size_t i = 0; i < results->count; i++) {
        const Evaluated *model = &job->models[i];
        items[i] = (Result){model->network->path,
                            model->bytes,
                            stored_bits(&model->network->model),
                            model->scores,
                            scores_summary(model->scores),
                            scores_sorted(&tool->arena, model->scores, score_divergence, &tool->error),
                            scores_sorted(&tool->arena, model->scores, score_probability_change, &tool->error),
                            model_type_label(&model->network->model, "")};
        TRY(items[i].divergences && items[i].probability_changes);
    }
    return true;
}

static void check_gate(Tool *tool, const Result *result, const char *measure, double value, double limit) {
    if (limit > 0 && !(value <= limit)) {
        print_line(stderr, "%s: %s: the %s is %.6g, above the limit of %g", tool->name, result->path, measure, value,
                   limit);
        tool->status = EXIT_GATE;
    }
}

static void report(Tool *tool, const Settings *settings, const EvalJob *job, const Results *results) {
    if (tool->json)
        add_json_results(tool_report(tool), results);
    else if (results->count == 1 && job->options.reads_logits)
        print_like_llama(results->items, results->chunks.length);
    else if (results->count == 1 && !results->reference)
        print_perplexity(results->items->scores, results->chunks.length, !tool->quiet);
    else
        print_table(results);
    fflush(stdout);
    for (const Result *result = results->items; result < results->items + results->count; result++) {
        check_gate(tool, result, "mean KLD", result->summary.divergence.mean, settings->max_divergence);
        check_gate(tool, result, "perplexity ratio", result->summary.ratio.mean, settings->max_ratio);
    }
    if (tool->json) {
        cJSON_AddBoolToObject(tool->report, "passed", tool->status == EXIT_DONE);
        cJSON_AddNumberToObject(tool->report, "seconds", system_seconds() - tool->started);
        json_add_notes(tool->report, &job->notes);
    }
}

static bool run(Tool *tool, Settings *settings) {
    EvalJob job;
    TRY(check_usage(tool, settings) &&
        eval_job_plan(&tool->arena, &settings->job, &tool->execution, &job, &tool->error));
    tool_print_notes(tool, &job.notes);
    ProgressDisplay display;
    Execution execution = tool_execution(tool, &display);
    bool done = eval_job_identify(&tool->arena, &job, &execution, &tool->error);
    progress_end(&display);
    TRY(done);

    execution = tool_token_execution(tool, &display);
    done = eval_job_run(&tool->arena, &job, &execution, &tool->error);
    progress_end(&display);
    Results results;
    TRY(done && collect_results(tool, &job, &results));
    report(tool, settings, &job, &results);
    return !job.page.path || write_page(&results, &job.page, &tool->error);
}

int main(int argc, char **argv) {
    Tool tool = {"gguf-eval", USAGE, EXAMPLES};
    Settings settings = {0};
    EvalOptions *job = &settings.job;
    const OptionTable own = {{
        {"-m, --model", "MODEL", parse_repeated, &job->models, "a model to evaluate; several give a table"},
        {"--reference", "MODEL", parse_text, &job->reference, "the model to compare them with"},
        {"--reference-lora", "ADAPTER,...", parse_adapters, &job->reference_adapters,
         "merge into the reference, as --lora does into each MODEL"},
        {"--reference-lora-scaled", "ADAPTER:SCALE,...", parse_scaled_adapters, &job->reference_adapters,
         "the same, with a scale for each adapter"},
        {"--max-kld", "LIMIT", parse_real, &settings.max_divergence, "exit with 3 if a mean KL divergence is larger"},
        {"--max-ppl-ratio", "LIMIT", parse_real, &settings.max_ratio,
         "the same for perplexity divided by the reference's"},
        {"--html", "FILE", parse_text, &job->page_path, "write a page that plots size against quality"},
        {"--kl-divergence-base, --save-all-logits", "FILE", parse_text, &job->logits_path,
         "write llama-perplexity's file of logits"},
        {"--kl-divergence", NULL, parse_flag, &job->reads_logits,
         "read that file instead, as the text and the reference"},
    }};
    OptionSet tables = {0};
    option_set_add(&tables, own);
    option_set_add(&tables, text_options(&job->run));
    option_set_add(&tables, own_text_options(&job->run.own_text));
    option_set_add(&tables, adapter_options(&job->run.adapters));
    option_set_add(&tables, runtime_options(&tool));
    return tool_finish(&tool, tool_start(&tool, tables.list, argv) && run(&tool, &settings));
}
