// Finds a folder's weight files and gathers their tensors.
#include "import/checkpoint.h"

#include "base/numbers.h"
#include "tensor/ops.h"

#include <stdio.h>

static const StoredType stored_types[] = {
    {"F32", "float32", "FloatStorage", TYPE_F32, 4},
    {"F16", "float16", "HalfStorage", TYPE_F16, 2},
    {"BF16", "bfloat16", "BFloat16Storage", TYPE_BF16, 2},
    {"F64", "float64", "DoubleStorage", TYPE_F64, 8},
    {"F8_E4M3", "float8_e4m3fn", "", TYPE_I8, 1, FP8_E4M3},
    {"F8_E5M2", "float8_e5m2", "", TYPE_I8, 1, FP8_E5M2},
    {"I8", "int8", "CharStorage", TYPE_I8, 1},
    {"U8", "uint8", "ByteStorage", TYPE_I8, 1},
    {"I16", "int16", "ShortStorage", TYPE_I16, 2},
    {"I32", "int32", "IntStorage", TYPE_I32, 4},
    {"I64", "int64", "LongStorage", TYPE_I64, 8},
    {"BOOL", "bool", "BoolStorage", TYPE_I8, 1},
};

const StoredType *stored_type_find(const char *name) {
    for (const StoredType *type = stored_types; *name && type < stored_types + COUNT_OF(stored_types); type++)
        if (text_equals(name, type->name) || text_equals(name, type->torch_name) ||
            text_equals(name, type->storage_name))
            return type;
    return NULL;
}

bool checkpoint_add(Arena *arena, Checkpoint *checkpoint, const char *name, const StoredType *type, Shape shape,
                    const InputFile *file, uint64_t offset, Error *error) {
    const Tensor *data = tensor_from_file(arena, file, offset, type->type, shape, error);
    TRY(data && (name = arena_copy(arena, name, strlen(name), error)));
    TRY_APPEND(arena, &checkpoint->tensors, error, (StoredTensor){name, data, type->name, type->fp8, file});
    return true;
}

static bool add_part(const SourceFolder *folder, const char *name, Checkpoint *checkpoint) {
    const InputFile *file = source_open_file(folder, name);
    return file && (text_ends_with(name, ".safetensors") ? safetensors_read : torch_read)(folder->arena, file,
                                                                                          checkpoint, folder->error);
}

static bool add_indexed_parts(const SourceFolder *folder, const char *index_name, Checkpoint *checkpoint) {
    const cJSON *index = NULL;
    TRY(source_json(folder, index_name, &index));
    const cJSON *map = json_get(index, "weight_map");
    StringList parts = {0};
    JSON_EACH(entry, map) {
        const char *part = cJSON_IsString(entry) ? entry->valuestring : "?";
        TRY(source_check_inside(folder, index_name, part));
        TRY_APPEND(folder->arena, &parts, folder->error, part);
    }
    if (!parts.count)
        FAIL(folder->error, "%s: has no weight_map", source_path(folder, index_name));
    NameIndex sorted;
    TRY(name_index_build(folder->arena, parts.items, parts.count, sizeof(const char *), &sorted, folder->error));
    for (size_t i = 0; i < sorted.count; i++) {
        const char *part = *sorted.sorted[i];
        if (!source_has(folder, part))
            FAIL(folder->error, "%s: this part is missing; download it into the folder", source_path(folder, part));
        TRY((i && text_equals(part, *sorted.sorted[i - 1])) || add_part(folder, part, checkpoint));
    }
    return true;
}

bool checkpoint_index(const SourceFolder *folder, Checkpoint *checkpoint) {
    TRY(name_index_build(folder->arena, checkpoint->tensors.items, checkpoint->tensors.count, sizeof(StoredTensor),
                         &checkpoint->index, folder->error));
    const char *twice = name_index_duplicate(&checkpoint->index);
    if (twice)
        FAIL(folder->error, "%s: tensor %s is stored twice", folder->path, twice);
    return true;
}

// In the order of transformers. NULL if there is none.
static const char *find_entry_file(const SourceFolder *folder, const char *stem, const char *torch_stem) {
    static const char *const endings[] = {".safetensors", ".safetensors.index.json", ".bin", ".bin.index.json"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        const char *name = arena_format(folder->arena, folder->error, "%s%s", i < 2 ? stem : torch_stem, endings[i]);
        if (!name || source_has(folder, name))
            return name;
    }
    return NULL;
}

bool checkpoint_exists(const SourceFolder *folder, const char *stem, const char *torch_stem) {
    return find_entry_file(folder, stem, torch_stem) != NULL;
}

bool checkpoint_open(const SourceFolder *folder, const char *stem, const char *torch_stem, Checkpoint *checkpoint) {
    *checkpoint = (Checkpoint){0};
    const char *name = find_entry_file(folder, stem, torch_stem);
    if (!name)
        FAIL(folder->error, "%s: has no %s.safetensors, %s.bin, or .index.json for either", folder->path, stem,
             torch_stem);
    return (text_ends_with(name, ".json") ? add_indexed_parts : add_part)(folder, name, checkpoint) &&
           checkpoint_index(folder, checkpoint);
}

StoredTensor *checkpoint_take(const Checkpoint *checkpoint, const char *start, const char *end) {
    char name[512];
    TRY((size_t)snprintf(name, sizeof name, "%s%s", start, end) < sizeof name);
    StoredTensor *tensor = (StoredTensor *)name_index_find(&checkpoint->index, name);
    if (tensor)
        tensor->used = true;
    return tensor;
}
