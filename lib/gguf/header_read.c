// Parses and checks the header of a GGUF file.
#include "gguf/header.h"

#include "base/cursor.h"
#include "base/name_index.h"
#include "base/numbers.h"
#include "base/text.h"

#include <inttypes.h>

// docs/files.md lists these limits.
#define MAX_HEADER_BYTES (1024 * MIB)
enum { MAX_KEYS = 1 << 20, MAX_TENSORS = 1 << 22, MAX_NAME_BYTES = 65535, MAX_NESTING = 8 };
enum { SMALLEST_KEY_ENTRY = 14, SMALLEST_TENSOR_ENTRY = 24 };

// A failed cursor reads zeros, and has the better message.
#define REQUIRE(cursor, condition, format, ...)                                        \
    do {                                                                               \
        TRY(!(cursor)->failed);                                                        \
        if (!(condition))                                                              \
            FAIL((cursor)->error, "%s: " format, (cursor)->file->path, ##__VA_ARGS__); \
    } while (0)

static const char *read_name(Cursor *cursor, Arena *arena, const char *what) {
    const uint64_t length = cursor_u64(cursor);
    REQUIRE(cursor, length <= MAX_NAME_BYTES, "damaged: %s of %" PRIu64 " bytes (the limit is %d)", what, length,
            MAX_NAME_BYTES);
    const char *name = cursor_take(cursor, arena, length, "bytes of a name");
    REQUIRE(cursor, name && length && strlen(name) == length, "damaged: %s is empty or holds a zero byte", what);
    return name;
}

static bool read_value_type(Cursor *cursor, const char *key, ValueType *type) {
    const uint32_t id = cursor_u32(cursor);
    REQUIRE(cursor, id < VALUE_TYPE_COUNT, "damaged: key %s has the unknown value type %u", key, id);
    *type = (ValueType)id;
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): MAX_NESTING bounds it
static bool skip_values(Cursor *cursor, const char *key, ValueType type, uint64_t count, int depth) {
    if (value_traits(type)->size)
        return cursor_skip(cursor, count, value_traits(type)->size, "values");
    REQUIRE(cursor, depth < MAX_NESTING, "key %s nests arrays more than %d deep", key, MAX_NESTING);
    TRY(cursor_expect(cursor, count, 8, "values"));
    for (uint64_t i = 0; i < count; i++) {
        ValueType inner = VALUE_U8; // a string is an array of bytes
        TRY(type == VALUE_STRING || read_value_type(cursor, key, &inner));
        TRY(skip_values(cursor, key, inner, cursor_u64(cursor), depth + 1));
    }
    return true;
}

static bool read_entry(Cursor *cursor, Arena *arena, MetadataEntry *entry) {
    Value *value = &entry->value;
    TRY(entry->key = read_name(cursor, arena, "a key"));
    TRY(read_value_type(cursor, entry->key, &value->type));
    value->size = value->type == VALUE_STRING ? cursor_u64(cursor) : value_traits(value->type)->size;
    if (value->type == VALUE_ARRAY) {
        TRY(read_value_type(cursor, entry->key, &value->element_type));
        value->count = cursor_u64(cursor);
        const uint64_t start = cursor->position;
        TRY(skip_values(cursor, entry->key, value->element_type, value->count, 0));
        value->size = cursor->position - start;
        cursor->position = start;
    }
    return (value->bytes = cursor_take(cursor, arena, value->size, "bytes of a value")) != NULL;
}

static bool read_tensor_info(Cursor *cursor, Arena *arena, TensorInfo *info) {
    TRY(info->name = read_name(cursor, arena, "a tensor name"));
    Shape *shape = &info->shape;
    shape->rank = cursor_u32(cursor);
    REQUIRE(cursor, shape->rank <= MAX_RANK, "tensor %s has %u dimensions (the limit is %d)", info->name, shape->rank,
            MAX_RANK);
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        shape->sizes[axis] = cursor_u64(cursor);
    REQUIRE(cursor, shape_is_possible(shape), "damaged: tensor %s has impossible dimensions", info->name);
    const uint32_t type_id = cursor_u32(cursor);
    info->offset = cursor_u64(cursor);
    TRY(!cursor->failed);
    if (!type_from_id(type_id, &info->type, cursor->error))
        FAIL_WITHIN(cursor->error, "%s: tensor %s", cursor->file->path, info->name);
    REQUIRE(cursor, type_fits(info->type, shape_columns(shape)),
            "damaged: tensor %s has rows of %" PRIu64 ", which are not whole %s blocks", info->name,
            shape_columns(shape), type_name(info->type));
    return true;
}

static bool read_version(Cursor *cursor, Header *header) {
    TRY(header_reject_known_format(cursor->file, cursor->error));
    const uint32_t magic = cursor_u32(cursor);
    REQUIRE(cursor, memcmp(&magic, GGUF_MAGIC, 4) == 0, "not a GGUF file");
    const uint32_t version = cursor_u32(cursor);
    REQUIRE(cursor, !version || version & 0xffff, "a big-endian GGUF; gguf-convert-endian makes it little-endian");
    REQUIRE(cursor, version == 2 || version == 3, "GGUF version %u is not supported, only 2 and 3", version);
    return true;
}

static bool check_unique(Cursor *cursor, Arena *arena, const void *items, size_t count, size_t size, const char *what) {
    NameIndex index;
    TRY(name_index_build(arena, items, count, size, &index, cursor->error));
    const char *twice = name_index_duplicate(&index);
    REQUIRE(cursor, !twice, "damaged: %s %s appears twice", what, twice);
    return true;
}

// Given a larger alignment, llama.cpp's tools keep the key but pad to 32. Such a file is read as it really is, if its
// size says so exactly and it cannot be a correct file that was cut short: its offsets or its padding must disagree.
static bool is_padded_to_32(const InputFile *file, const Header *header) {
    const uint64_t start = round_up(header->size, 32);
    uint64_t end = 0, misaligned = 0;
    for (size_t i = 0; i < header->tensors.count; i++) {
        TRY(header->tensors.items[i].offset == end && end <= file->status.size);
        misaligned |= end % header->alignment;
        end += round_up(tensor_info_bytes(&header->tensors.items[i]), 32);
    }
    TRY(header->alignment > 32 && header->tensors.count && start + end == file->status.size);
    static const char zeros[32];
    char gap[sizeof zeros];
    return misaligned || (start < header->data_start && input_read(file, start, gap, sizeof gap, &(Error){0}) &&
                          memcmp(gap, zeros, sizeof gap) != 0);
}

static bool check_placement(Cursor *cursor, const Header *header) {
    const uint64_t file_size = cursor->file->status.size;
    const uint64_t room = file_size - min_u64(header->data_start, file_size);
    uint64_t total = 0, end = 0;
    for (size_t i = 0; i < header->tensors.count; i++) {
        const TensorInfo *info = &header->tensors.items[i];
        REQUIRE(cursor, info->offset % header->alignment == 0 && info->offset <= INT64_MAX / 2,
                "damaged: tensor %s is at offset %" PRIu64 ", and the alignment is %" PRIu64, info->name, info->offset,
                header->alignment);
        end = max_u64(end, info->offset + tensor_info_bytes(info));
        total = min_u64(total + tensor_info_bytes(info), INT64_MAX);
    }
    REQUIRE(cursor, end <= room,
            "truncated: it has %" PRIu64 " bytes of %" PRIu64 "; if it is a download, fetch it again", file_size,
            header->data_start + end);
    REQUIRE(cursor, total <= end, "damaged: its tensors overlap");
    return true;
}

bool header_read(Arena *arena, const InputFile *file, Header *header, Error *error) {
    *header = (Header){0};
    Cursor cursor;
    cursor_start(&cursor, file, MAX_HEADER_BYTES, error);
    TRY(read_version(&cursor, header));
    const uint64_t tensor_count = cursor_u64(&cursor), key_count = cursor_u64(&cursor);
    REQUIRE(&cursor, tensor_count <= MAX_TENSORS && key_count <= MAX_KEYS,
            "damaged: it claims %" PRIu64 " tensors and %" PRIu64 " keys (the limits are %d and %d)", tensor_count,
            key_count, MAX_TENSORS, MAX_KEYS);
    TRY(cursor_expect(&cursor, key_count, SMALLEST_KEY_ENTRY, "keys"));
    TRY(cursor_expect(&cursor, tensor_count, SMALLEST_TENSOR_ENTRY, "tensors"));

    for (uint64_t i = 0; i < key_count; i++) {
        MetadataEntry entry = {0};
        TRY(read_entry(&cursor, arena, &entry));
        TRY_APPEND(arena, &header->metadata, error, entry);
    }
    for (uint64_t i = 0; i < tensor_count; i++) {
        TensorInfo info = {0};
        TRY(read_tensor_info(&cursor, arena, &info));
        TRY_APPEND(arena, &header->tensors, error, info);
    }
    TRY(check_unique(&cursor, arena, header->metadata.items, key_count, sizeof(MetadataEntry), "key"));
    TRY(check_unique(&cursor, arena, header->tensors.items, tensor_count, sizeof(TensorInfo), "tensor"));
    if (!metadata_alignment(&header->metadata, &header->alignment, error))
        FAIL_WITHIN(error, "%s", file->path);
    header->size = cursor.position;
    header->data_start = round_up(cursor.position, header->alignment);
    if (is_padded_to_32(file, header)) {
        header->alignment = 32;
        header->data_start = round_up(header->size, 32);
    }
    return check_placement(&cursor, header);
}
