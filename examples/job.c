// Quantizes a model with a progress display. Ctrl-C cancels it, and leaves no partial file.
//
//     cc job.c $(pkg-config --cflags --libs ggufkit)
#include <ggufkit/job.h>

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

static volatile sig_atomic_t interrupted;

static void interrupt(int signal_number) { interrupted = signal_number; }

static bool show_progress(void *stream, uint64_t done, uint64_t total) {
    fprintf((FILE *)stream, "\r%3.0f%%", total ? 100.0 * (double)done / (double)total : 0);
    return !interrupted;
}

int main(int argc, char **argv) {
    signal(SIGINT, interrupt);
    gk_error error = {false, "usage: job MODEL OUT TYPE [IMATRIX]"};
    const gk_options options = {0, show_progress, stderr};
    gk_job *job = argc == 4 || argc == 5 ? gk_job_new(argv[1], argv[2], argv[3], &error) : NULL;
    const bool ok =
        job && (argc == 4 || gk_job_set(job, "--imatrix", argv[4], &error)) && gk_job_run(job, &options, &error);
    fprintf(stderr, "\n%s\n", ok ? "done" : error.cancelled ? "cancelled" : error.message);

    const char *text = NULL;
    uint64_t bytes = 0;
    for (size_t i = 0; job && (text = gk_job_note(job, i, NULL)); i++)
        fprintf(stderr, "%s\n", text);
    for (size_t i = 0; ok && (text = gk_job_file(job, i, &bytes)); i++)
        printf("%s %" PRIu64 "\n", text, bytes);
    gk_job_free(job);
    return !ok;
}
