// Serialises the header of a GGUF file.
#include "gguf/header.h"

#include <string.h>

typedef struct {
    char *bytes; // NULL to only measure
    size_t size;
} Sink;

static void put(Sink *sink, const void *bytes, size_t size) {
    if (sink->bytes)
        memcpy(sink->bytes + sink->size, bytes, size);
    sink->size += size;
}

static void put_u32(Sink *sink, uint32_t number) { put(sink, &number, sizeof number); }
static void put_u64(Sink *sink, uint64_t number) { put(sink, &number, sizeof number); }

static void put_name(Sink *sink, const char *name) {
    put_u64(sink, strlen(name));
    put(sink, name, strlen(name));
}

static void put_entry(Sink *sink, const MetadataEntry *entry) {
    const Value *value = &entry->value;
    put_name(sink, entry->key);
    put_u32(sink, value->type);
    if (value->type == VALUE_STRING)
        put_u64(sink, value->size);
    if (value->type == VALUE_ARRAY) {
        put_u32(sink, value->element_type);
        put_u64(sink, value->count);
    }
    put(sink, value->bytes, value->size);
}

static void put_tensor_info(Sink *sink, const TensorInfo *info) {
    put_name(sink, info->name);
    put_u32(sink, info->shape.rank);
    put(sink, info->shape.sizes, info->shape.rank * sizeof(uint64_t));
    put_u32(sink, info->type);
    put_u64(sink, info->offset);
}

size_t header_tensor_entry_size(const char *name, const Shape *shape) {
    Sink sink = {0};
    put_tensor_info(&sink, &(TensorInfo){.name = name, .shape = *shape});
    return sink.size;
}

size_t header_serialize(const Header *header, char *bytes) { // NOLINT(readability-non-const-parameter)
    Sink sink = {bytes, 0};
    put(&sink, GGUF_MAGIC, 4);
    put_u32(&sink, 3);
    put_u64(&sink, header->tensors.count);
    put_u64(&sink, header->metadata.count);
    for (size_t i = 0; i < header->metadata.count; i++)
        put_entry(&sink, &header->metadata.items[i]);
    for (size_t i = 0; i < header->tensors.count; i++)
        put_tensor_info(&sink, &header->tensors.items[i]);
    return sink.size;
}

char *header_to_bytes(Arena *arena, const Header *header, size_t *size, Error *error) {
    char *bytes = ARENA_NEW(arena, char, header_serialize(header, NULL), error);
    *size = header_serialize(header, bytes);
    return bytes;
}
