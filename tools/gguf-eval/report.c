// Reports scores as text or JSON.
#include "gguf-eval/report.h"

#include "common/model_report.h"

double stored_bits(const Model *model) {
    uint64_t bytes = 0;
    for (const ModelTensor *tensor = model->tensors.items; tensor < model->tensors.items + model->tensors.count;
         tensor++)
        bytes += tensor_bytes(tensor->unmerged ? tensor->unmerged : tensor->data);
    return bits_per_weight(bytes, model_weights(model));
}

void print_table(const Results *results) {
    size_t width = strlen("model");
    for (size_t i = 0; i < results->count; i++)
        width = max_u64(width, strlen(results->items[i].path));
    printf("%-*s %-9s %9s %6s %20s", (int)width, "model", "type", "size", "bits", "perplexity");
    if (results->reference)
        printf(" %7s %20s %9s %9s %9s %8s", "ratio", "mean KLD", "median", "99%", "99.9%", "same top");
    putchar('\n');
    for (const Result *result = results->items; result < results->items + results->count; result++) {
        const Summary *summary = &result->summary;
        print_padded(result->path, (int)width);
        printf(" %-9s", *result->type_label ? result->type_label : "-");
        printf(" %9s %6.2f %10.4f ± %7.4f", text_from_size(result->bytes).text, result->bits, summary->perplexity.mean,
               summary->perplexity.error);
        if (results->reference)
            printf(" %7.4f %9.6f ± %8.6f %9.6f %9.6f %9.6f %7.2f%%", summary->ratio.mean, summary->divergence.mean,
                   summary->divergence.error, divergence_at(result, 50), divergence_at(result, 99),
                   divergence_at(result, 99.9), 100 * summary->same_top.mean);
        putchar('\n');
    }
}

static void print_each_chunk(Scores scores, size_t chunk_length) {
    puts("chunk             PPL               ln(PPL(Q)/PPL(base))          KL Divergence              Δp RMS          "
         "  Same top p");
    const size_t scored = scored_per_chunk(chunk_length);
    ScoreSums sums = {0};
    for (size_t chunk = 0; chunk < scores.count / scored; chunk++) {
        sums_add(&sums, scores.items + chunk * scored, scored);
        const Summary now = sums_summary(&sums);
        printf("%4zu    %9.4f ± %9.4f    %10.5f ± %10.5f    %10.5f ± %10.5f    %6.3f ± %6.3f %%    %6.3f ± %6.3f %%\n",
               chunk + 1, now.perplexity.mean, now.perplexity.error, now.log_ratio.mean, now.log_ratio.error,
               now.divergence.mean, now.divergence.error, 100 * now.probability_change_rms.mean,
               100 * now.probability_change_rms.error, 100 * now.same_top.mean, 100 * now.same_top.error);
    }
}

static void print_percentiles(const float *sorted, size_t count, bool of_divergence) {
    static const struct {
        const char *label;
        double percent;
    } levels[] = {{"Maximum", 100}, {"99.9%", 99.9}, {"99.0%", 99}, {"95.0%", 95}, {"90.0%", 90},
                  {"75.0%", 75},    {"Median", 50},  {"25.0%", 25}, {"10.0%", 10}, {" 5.0%", 5},
                  {" 1.0%", 1},     {" 0.1%", 0.1},  {"Minimum", 0}};
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        const double value = percentile(sorted, count, levels[i].percent);
        if (!of_divergence)
            printf("%-7s Δp: %6.3f%%\n", levels[i].label, 100 * value);
        else if (levels[i].percent != 75 && levels[i].percent != 25)
            printf("%-7s KLD: %10.6f\n", levels[i].label, value);
    }
}

static void print_estimate(const char *label, Estimate estimate) {
    printf("%s: %10.6f ± %10.6f\n", label, estimate.mean, estimate.error);
}
static void print_percent(const char *label, Estimate estimate) {
    printf("%s: %6.3f ± %5.3f %%\n", label, 100 * estimate.mean, 100 * estimate.error);
}

void print_like_llama(const Result *result, size_t chunk_length) {
    const Summary *summary = &result->summary;
    print_each_chunk(result->scores, chunk_length);
    puts("\n====== Perplexity statistics ======");
    print_estimate("Mean PPL(Q)                   ", summary->perplexity);
    print_estimate("Mean PPL(base)                ", summary->reference_perplexity);
    printf("Cor(ln(PPL(Q)), ln(PPL(base))): %6.2f%%\n", 100 * summary->correlation);
    print_estimate("Mean ln(PPL(Q)/PPL(base))     ", summary->log_ratio);
    print_estimate("Mean PPL(Q)/PPL(base)         ", summary->ratio);
    print_estimate("Mean PPL(Q)-PPL(base)         ", summary->difference);
    puts("\n====== KL divergence statistics ======");
    print_estimate("Mean    KLD", summary->divergence);
    print_percentiles(result->divergences, result->scores.count, true);
    puts("\n====== Token probability statistics ======");
    print_percent("Mean    Δp", summary->probability_change);
    print_percentiles(result->probability_changes, result->scores.count, false);
    print_percent("RMS Δp    ", summary->probability_change_rms);
    print_percent("Same top p", summary->same_top);
}

void add_json_results(cJSON *report, const Results *results) {
    json_add_unsigned(report, "chunks", results->chunks.count);
    json_add_unsigned(report, "chunk_tokens", results->chunks.length);
    if (results->reference) {
        json_add_text(report, "reference", results->reference);
        json_add_estimate(report, "reference_perplexity", results->items[0].summary.reference_perplexity);
    }
    cJSON *models = cJSON_AddArrayToObject(report, "models");
    for (const Result *result = results->items; result < results->items + results->count; result++) {
        cJSON *item = json_append_object(models);
        json_add_text(item, "path", result->path);
        json_add_text(item, "type_label", result->type_label);
        json_add_unsigned(item, "bytes", result->bytes);
        cJSON_AddNumberToObject(item, "bits_per_weight", result->bits);
        json_add_estimate(item, "perplexity", result->summary.perplexity);
        if (!results->reference)
            continue;
        json_add_estimate(item, "perplexity_ratio", result->summary.ratio);
        json_add_estimate(item, "same_top", result->summary.same_top);
        json_add_estimate(item, "kld", result->summary.divergence);
        cJSON *divergence = cJSON_GetObjectItemCaseSensitive(item, "kld");
        cJSON_AddNumberToObject(divergence, "median", divergence_at(result, 50));
        cJSON_AddNumberToObject(divergence, "p99", divergence_at(result, 99));
        cJSON_AddNumberToObject(divergence, "p999", divergence_at(result, 99.9));
    }
}
