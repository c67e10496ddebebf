// Saves an output's types as rules that --tensor-type-file reads.
#include "job/job.h"

#include "model/roles.h"

#include <ctype.h>
#include <stdlib.h>

static bool is_recipe(Arena *arena, const char *path) {
    return file_starts_with(arena, path, "^") && user_rules_add_file(arena, &(UserRules){0}, path, &(Error){0});
}

bool job_check_recipe_file(Arena *arena, const Job *job, SideFile *file, Error *error) {
    const Destination *given = &job->options->destination;
    Destination destination = {given->force, given->no_clobber};
    for (size_t i = 0; i < given->other_inputs.count; i++)
        TRY_APPEND(arena, &destination.other_inputs, error, given->other_inputs.items[i]);
    *file = (SideFile){job->options->recipe_path, is_recipe};
    if (text_equals(file->path, job->plans[0].shards.items[0].path))
        FAIL_USAGE(error, "--save-recipe names the same file as OUT");
    return destination_add_inputs(arena, &destination, &job->source, error) &&
           side_file_check(arena, file, 0, &destination, error);
}

// It has no comment, which llama-quantize could not read.
bool job_save_recipe(Arena *arena, const Job *job, Error *error) {
    const JobOutput *output = &job->outputs[0];
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    for (size_t i = 0; stream && i < output->model.tensors.count; i++) {
        const ModelTensor *tensor = &output->model.tensors.items[i];
        if (!output->decisions[i].is_open && !output->decisions[i].by_user)
            continue;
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
    if (!stream || fclose(stream))
        FAIL(error, "out of memory");
    SideFile file;
    return arena_defer(arena, free, text, error) && job_check_recipe_file(arena, job, &file, error) &&
           side_file_write(&file, text, size, error);
}
