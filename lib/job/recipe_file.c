// Saves an output's types as rules that --tensor-type-file reads.
#include "job/recipe_file.h"

#include "job/output_checks.h"

#include <ctype.h>
#include <stdlib.h>

// "^NAME$=TYPE", with the name escaped for a regular expression.
static void write_rule(FILE *stream, const ModelTensor *tensor) {
    fputc('^', stream);
    for (const unsigned char *letter = (const unsigned char *)tensor->name; *letter; letter++)
        if (isalnum(*letter) || *letter == '_')
            fputc(*letter, stream);
        else if (*letter == '.')
            fputs("\\.", stream);
        else
            fprintf(stream, "\\x%02x", *letter);
    fprintf(stream, "$=%s\n", type_name(tensor->data->type));
}

// It has no comment, which llama-quantize could not read. `model` has the output's tensors, in any types.
static bool recipe_text(Arena *arena, const JobOutput *output, const Model *model, Bytes *recipe, Error *error) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        FAIL(error, "out of memory");

    for (size_t i = 0; i < output->model.tensors.count; i++)
        if (output->decisions[i].is_open || output->decisions[i].by_user)
            write_rule(stream, &model->tensors.items[i]);
    if (fclose(stream) != 0)
        FAIL(error, "out of memory");
    *recipe = (Bytes){.bytes = text, .size = size};
    return arena_defer(arena, free, text, error);
}

// Measured types are not known before the work. A recipe is then this job's if it describes this job's earlier output
// or, without one, is the estimate that a dry run saved.
static bool expect_recipe(Arena *arena, Job *job, Error *error) {
    const JobOutput *output = &job->outputs[0];
    const bool awaits_measuring = output->is_calibrated && output->preset->mix == MIX_AUTO &&
                                  !job->analysis.sensitivity.file && !job->options->dry_run;
    const Shard *first = &job->plans[0].shards.items[0];

    Model earlier;
    Error ignored;
    const Model *described = &output->model;
    if (awaits_measuring && first->action == SHARD_REPLACE && model_open(arena, first->path, &earlier, &ignored) &&
        earlier.tensors.count == output->model.tensors.count)
        described = &earlier;
    return recipe_text(arena, output, described, &job->earlier_recipe, error);
}

bool job_check_recipe_file(Arena *arena, Job *job, Error *error) {
    const JobOptions *options = job->options;
    Destination destination;
    TRY(job_check_side_path(job, "--save-recipe", options->recipe_path, error));
    TRY(job_side_destination(arena, job, &destination, error));

    TRY(expect_recipe(arena, job, error));
    job->recipe =
        (SideFile){.path = options->recipe_path, .is_own_result = side_file_has_bytes, .context = &job->earlier_recipe};
    return side_file_check(arena, &job->recipe, 0, &destination, error);
}

bool job_save_recipe(Arena *arena, Job *job, Error *error) {
    Bytes recipe;
    TRY(recipe_text(arena, &job->outputs[0], &job->outputs[0].model, &recipe, error));
    return side_file_write(&job->recipe, recipe.bytes, recipe.size, error);
}
