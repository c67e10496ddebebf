// Reads the header of a safetensors file: a length, then JSON that gives each tensor's type, shape and bytes.
#include "import/checkpoint.h"

#include "base/cursor.h"

#include <inttypes.h>

#define MAX_HEADER_BYTES 100000000 // the format's own limit

static bool read_shape(const cJSON *sizes, Shape *shape) {
    TRY(cJSON_IsArray(sizes) && cJSON_GetArraySize(sizes) <= MAX_RANK);
    *shape = (Shape){(uint32_t)cJSON_GetArraySize(sizes)};
    uint32_t axis = shape->rank;
    JSON_EACH(size, sizes) { TRY(json_to_count(size, &shape->sizes[--axis])); }
    return shape_is_possible(shape);
}

static bool add_entry(Arena *arena, const InputFile *file, uint64_t data_start, const cJSON *entry,
                      Checkpoint *checkpoint, uint64_t *total, Error *error) {
    const StoredType *type = stored_type_find(json_string(entry, "dtype"));
    if (!type)
        FAIL(error, "%s: tensor %s has the unsupported type '%s'", file->path, entry->string,
             json_string(entry, "dtype"));
    const cJSON *offsets = json_get(entry, "data_offsets");
    Shape shape;
    uint64_t start = 0, end = 0;
    if (!read_shape(json_get(entry, "shape"), &shape) || !json_to_count(cJSON_GetArrayItem(offsets, 0), &start) ||
        !json_to_count(cJSON_GetArrayItem(offsets, 1), &end) || end < start ||
        end - start != shape_weights(&shape) * type->bytes)
        FAIL(error, "%s: damaged: the shape and offsets of tensor %s do not agree", file->path, entry->string);
    if (data_start + end > file->status.size)
        FAIL(error, "%s: truncated: it has %" PRIu64 " bytes and tensor %s ends at %" PRIu64 "; download it again",
             file->path, file->status.size, entry->string, data_start + end);
    if ((*total += end - start) > file->status.size - data_start)
        FAIL(error, "%s: damaged: its tensors overlap", file->path);
    return checkpoint_add(arena, checkpoint, entry->string, type, shape, file, data_start + start, error);
}

static bool read_entries(Arena *arena, Arena *scratch, const InputFile *file, Checkpoint *checkpoint, Error *error) {
    Cursor cursor;
    cursor_start(&cursor, file, MAX_HEADER_BYTES, error);
    const char *text = cursor_take(&cursor, scratch, cursor_u64(&cursor), "bytes of a safetensors header");
    const cJSON *header = text ? json_parse(scratch, text, file->path, error) : NULL;
    TRY(header);
    if (!cJSON_IsObject(header))
        FAIL(error, "%s: not a safetensors file", file->path);
    uint64_t total = 0;
    JSON_EACH(entry, header) {
        TRY(text_equals(entry->string, "__metadata__") ||
            add_entry(arena, file, cursor.position, entry, checkpoint, &total, error));
    }
    return true;
}

bool safetensors_read(Arena *arena, const InputFile *file, Checkpoint *checkpoint, Error *error) {
    Arena scratch = {0};
    const bool ok = read_entries(arena, &scratch, file, checkpoint, error);
    arena_free(&scratch);
    return ok;
}
