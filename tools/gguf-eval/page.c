// Writes a page that plots size against quality, as SVG with a table below. It has no script.
#include "gguf-eval/report.h"

#include <math.h>
#include <stdlib.h>

enum { WIDTH = 900, HEIGHT = 500, LEFT = 80, RIGHT = 30, TOP = 20, BOTTOM = 50, LABEL_WIDTH = 130, LABEL_HEIGHT = 13 };

typedef struct {
    double left, top;
} Point;

typedef struct {
    double low, high, step;
} Axis;

static void put_text(FILE *page, const char *text) {
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            fprintf(page, "&#%d;", *text);
        else
            fputc((unsigned char)*text < ' ' ? ' ' : *text, page);
    }
}

static Estimate quality_of(const Results *results, const Result *result) {
    return results->reference ? result->summary.divergence : result->summary.perplexity;
}

static double height_of(double quality) { return log10(fmin(fmax(quality, 1e-7), 1e30)); }
static double megabytes(const Result *result) { return (double)result->bytes / 1e6; }

// 1, 2 or 5 times a power of ten, for about six ticks.
static double round_step(double span) {
    const double rough = span / 6, power = pow(10, floor(log10(rough)));
    return power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : 2);
}

static double across(Axis axis, double value) {
    return LEFT + (value - axis.low) / (axis.high - axis.low) * (WIDTH - LEFT - RIGHT);
}
static double down(Axis axis, double value) {
    return TOP + (axis.high - value) / (axis.high - axis.low) * (HEIGHT - TOP - BOTTOM);
}

static void put_level(FILE *page, Axis y, double value) {
    if (log10(value) >= y.low && log10(value) <= y.high)
        fprintf(page, "<path class=grid d=\"M%d %.1fH%d\"/><text x=%d y=%.1f text-anchor=end>%.4g</text>\n", LEFT,
                down(y, log10(value)), WIDTH - RIGHT, LEFT - 8, down(y, log10(value)) + 4, value);
}

static void put_grid(FILE *page, Axis x, Axis y, const char *quality) {
    for (long tick = lround(ceil(x.low / x.step)); (double)tick * x.step <= x.high; tick++) {
        const double value = (double)tick * x.step;
        fprintf(page, "<path class=grid d=\"M%.1f %dV%d\"/><text x=%.1f y=%d text-anchor=middle>%g</text>\n",
                across(x, value), TOP, HEIGHT - BOTTOM, across(x, value), HEIGHT - BOTTOM + 18, value);
    }
    const bool narrow = y.high - y.low < 1; // then even steps give enough lines
    const double step = round_step(pow(10, y.high) - pow(10, y.low));
    for (int tick = 0; narrow && tick < 8; tick++)
        put_level(page, y, (ceil(pow(10, y.low) / step) + tick) * step);
    for (int tick = 0; !narrow && tick < 3 * (y.high - y.low + 2); tick++)
        put_level(page, y, (const double[]){1, 2, 5}[tick % 3] * pow(10, floor(y.low) + floor(tick / 3.0)));
    fprintf(page,
            "<text x=%d y=%d text-anchor=middle>size, MB</text><text transform=\"rotate(-90)\" x=%d y=16 "
            "text-anchor=middle>%s</text>\n",
            (WIDTH + LEFT) / 2, HEIGHT - 8, -HEIGHT / 2, quality);
}

// Moves a label down until it is clear of the `count` before it.
static double free_line(const Point *labels, size_t count, Point wanted) {
    for (size_t i = 0; i < count; i++) {
        if (fabs(labels[i].left - wanted.left) < LABEL_WIDTH && fabs(labels[i].top - wanted.top) < LABEL_HEIGHT) {
            wanted.top = labels[i].top + LABEL_HEIGHT + 0.1;
            i = SIZE_MAX;
        }
    }
    return wanted.top;
}

static void put_plot(FILE *page, const Results *results, Point *labels) {
    Axis x = {INFINITY, 0}, y = {INFINITY, -INFINITY};
    for (const Result *result = results->items; result < results->items + results->count; result++) {
        const Estimate quality = quality_of(results, result);
        x = (Axis){fmin(x.low, megabytes(result)), fmax(x.high, megabytes(result))};
        y = (Axis){fmin(y.low, height_of(quality.mean - quality.error)),
                   fmax(y.high, height_of(quality.mean + quality.error))};
    }
    const double margin = fmax(x.high - x.low, x.high / 10) / 10, lift = fmax(y.high - y.low, 0.1) / 12;
    x = (Axis){fmax(x.low - margin, 0), x.high + margin, round_step(12 * margin)};
    y = (Axis){y.low - lift, y.high + lift};
    fprintf(page, "<svg viewBox=\"0 0 %d %d\" role=img aria-label=\"size against quality\">\n", WIDTH, HEIGHT);
    put_grid(page, x, y, results->reference ? "mean KL divergence (lower is better)" : "perplexity (lower is better)");
    for (const Result *result = results->items; result < results->items + results->count; result++) {
        const Estimate quality = quality_of(results, result);
        const double left = across(x, megabytes(result)), top = down(y, height_of(quality.mean));
        Point *label = &labels[result - results->items];
        *label = (Point){left, free_line(labels, (size_t)(label - labels), (Point){left, top})};
        const bool flipped = left > 0.75 * WIDTH;
        fprintf(page,
                "<path class=bar d=\"M%.1f %.1fV%.1f\"/><circle cx=%.1f cy=%.1f r=\"4\"/><text x=%.1f y=%.1f "
                "text-anchor=%s>",
                left, down(y, height_of(quality.mean - quality.error)),
                down(y, height_of(quality.mean + quality.error)), left, top, left + (flipped ? -9 : 9), label->top + 4,
                flipped ? "end" : "start");
        put_text(page, path_base_name(result->path));
        fputs("</text>\n", page);
    }
    fputs("</svg>\n", page);
}

static void put_table(FILE *page, const Results *results) {
    fprintf(page, "<table>\n<tr><th>model<th>type<th>size<th>bits per weight<th>perplexity%s\n",
            results->reference ? "<th>ratio<th>mean KLD<th>median<th>99%<th>99.9%<th>same top token" : "");
    for (const Result *result = results->items; result < results->items + results->count; result++) {
        const Summary *summary = &result->summary;
        fputs("<tr><td>", page);
        put_text(page, path_base_name(result->path));
        fprintf(page, "<td>%s<td>%s<td>%.2f<td>%.3f ± %.3f", result->type_label, text_from_size(result->bytes).text,
                result->bits, summary->perplexity.mean, summary->perplexity.error);
        if (results->reference)
            fprintf(page, "<td>%.4f<td>%.5f ± %.5f<td>%.5f<td>%.4f<td>%.4f<td>%.2f%%", summary->ratio.mean,
                    summary->divergence.mean, summary->divergence.error, divergence_at(result, 50),
                    divergence_at(result, 99), divergence_at(result, 99.9), 100 * summary->same_top.mean);
        fputc('\n', page);
    }
    fputs("</table>\n", page);
}

static void put_page(FILE *page, const Results *results, Point *labels) {
    fputs(
        PAGE_START
        "<meta name=\"viewport\" content=\"width=device-width\">\n<title>Size and quality</title>\n<style>\n"
        ":root { color-scheme: light dark; font: 15px system-ui, sans-serif }\n"
        "body { max-width: 64em; margin: 2em auto; padding: 0 1em }\n"
        "text { fill: currentColor; font-size: 12px } .grid { stroke: #8884 } .bar { stroke: #27c } circle { fill: "
        "#27c }\n"
        "table { border-collapse: collapse; display: block; overflow-x: auto; white-space: nowrap; font-size: 13px }\n"
        "td, th { padding: .3em .7em; text-align: right; border-bottom: 1px solid #8884 } tr > :first-child { "
        "text-align: left }\n"
        "</style>\n<h1>Size and quality</h1>\n",
        page);
    fprintf(page, "<p>%zu chunks of %zu tokens from ", results->chunks.count, results->chunks.length);
    put_text(page, path_base_name(results->text));
    if (results->reference) {
        fputs(", against ", page);
        put_text(page, path_base_name(results->reference));
    }
    fputs(". Bars show one standard error.</p>\n", page);
    put_plot(page, results, labels);
    put_table(page, results);
}

bool write_page(const Results *results, SideFile *file, Error *error) {
    char *bytes = NULL;
    size_t size = 0;
    Point *labels = calloc(results->count, sizeof *labels);
    FILE *page = labels ? open_memstream(&bytes, &size) : NULL;
    if (page)
        put_page(page, results, labels);
    free(labels);
    if (!page || fclose(page))
        FAIL(error, "out of memory");
    const bool written = side_file_write(file, bytes, size, error);
    free(bytes);
    return written;
}
