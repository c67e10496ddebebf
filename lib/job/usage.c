// Refuses options that contradict each other, before anything is opened.
#include "job/usage.h"

static bool check_types(const JobOptions *options, Error *error) {
    const size_t count = job_output_count(options);
    if (count > MAX_OUTPUTS)
        FAIL_USAGE(error, "at most %d types can be written at once", MAX_OUTPUTS);

    int automatic = 0;
    for (size_t i = 0; i < options->presets.count; i++)
        automatic += options->presets.items[i]->mix == MIX_AUTO;
    if (automatic != (options->targets.count > 0))
        FAIL_USAGE(error, "the TYPE auto goes with --target-size or --target-bpw");

    if ((count != 1 || !options->presets.count) && options->recipe_path)
        FAIL_USAGE(error, "--save-recipe needs one TYPE");
    return true;
}

static bool check_calibration(const JobOptions *options, Error *error) {
    const AnalysisOptions *analysis = &options->analysis;
    if (!analysis_is_wanted(analysis)) {
        if (analysis->distill || analysis->folder || analysis->only || analysis->text.length || analysis->text.most)
            FAIL_USAGE(error, "--distill, --analysis, --analyse-only, --chunks and --chunk-tokens need --calibrate "
                              "TEXT or --self-calibrate");
        if (analysis->own_tokens.is_given || analysis->own_text.memory || analysis->own_text.save_path)
            FAIL_USAGE(
                error,
                "--generated-tokens, --generation-memory and --save-text need --calibrate TEXT or --self-calibrate");
        return true;
    }
    if (analysis->self_calibrates && analysis->own_tokens.is_given && !analysis->own_tokens.value)
        FAIL_USAGE(error, "--self-calibrate cannot go with --generated-tokens 0");
    const char *saved_text = analysis->own_text.save_path;
    if (saved_text && options->recipe_path && paths_are_one_name(saved_text, options->recipe_path))
        FAIL_USAGE(error, "--save-text names the same file as --save-recipe");

    if (!options->presets.count || options->importance.imatrix_path)
        FAIL_USAGE(error, "%s needs a TYPE, and takes the place of --imatrix", analysis_option(analysis));
    if (!analysis->folder && (analysis->only || options->destination.part_count))
        FAIL_USAGE(error, "with %s, --part and --analyse-only need --analysis FOLDER", analysis_option(analysis));
    return true;
}

bool job_check_usage(const JobOptions *options, Notes *notes, Error *error) {
    if (options->presets.count && job_output_count(options) > 1 && !strstr(options->output, TYPE_PLACEHOLDER) &&
        !strcasestr(options->output, "{ftype}"))
        FAIL_USAGE(error, "several types need " TYPE_PLACEHOLDER " in OUT, as in model-" TYPE_PLACEHOLDER ".gguf");
    TRY(destination_check_usage(&options->destination, error));
    TRY(check_types(options, error));
    TRY(check_calibration(options, error));

    if (options->targets.count && options->recipe.pure)
        TRY(notes_add(notes, WARNING_NO_EFFECT, error, "--pure has no effect on auto"));
    return true;
}
