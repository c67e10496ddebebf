// A bar on a terminal, or a line for each tenth in a log.
#include "common/progress.h"

#include "base/numbers.h"
#include "base/system.h"
#include "base/text.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static _Atomic int caught_signal;

static void remember_signal(int number) { caught_signal = number; }

ProgressDisplay progress_start(bool quiet) {
    const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction old, action = {.sa_handler = remember_signal, .sa_flags = SA_RESTART};
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN) // as under nohup
            sigaction(numbers[i], &action, NULL);
    }
    const double now = system_seconds();
    return (ProgressDisplay){.quiet = quiet, .on_terminal = isatty(STDERR_FILENO), .started = now, .last_shown = now};
}

bool progress_show(void *display, uint64_t done, uint64_t total) {
    static const char full[] = "##############################";
    const int width = sizeof full - 1;
    ProgressDisplay *state = display;
    const double now = system_seconds(), share = total ? (double)done / (double)total : 0;
    const bool due = state->on_terminal ? now - state->last_shown >= 0.1
                                        : now - state->last_shown >= 2 && (int)(10 * share) > state->last_tenth;
    if (due && done && !state->quiet) {
        const double rate = (double)done / (now - state->started);
        const long left = (long)((double)(total - done) / rate + 0.5);
        if (state->on_terminal)
            fprintf(stderr, "\r\033[K[%-*.*s] ", width, (int)(share * width), full);
        if (state->unit)
            fprintf(stderr, "%3d%% of %.0f %s, %.0f/s", (int)(100 * share), (double)total, state->unit, rate);
        else
            fprintf(stderr, "%3d%% of %s, %s/s", (int)(100 * share), text_from_size(total).text,
                    text_from_size((uint64_t)rate).text);
        fprintf(stderr, ", %ld:%02ld left%s", left / 60, left % 60, state->on_terminal ? "" : "\n");
        state->last_shown = now;
        state->last_tenth = (int)(10 * share);
        state->bar_visible = state->on_terminal;
    }
    return !caught_signal;
}

void progress_end(ProgressDisplay *display) {
    if (display->bar_visible)
        fputs("\r\033[K", stderr);
    display->bar_visible = false;
}

void exit_if_signalled(void) {
    if (caught_signal) {
        signal(caught_signal, SIG_DFL);
        raise(caught_signal);
    }
}
