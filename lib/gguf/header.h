// The header of a GGUF file: everything before the tensors' data.
#pragma once

#include "base/input_file.h"
#include "gguf/metadata.h"
#include "gguf/shape.h"
#include "quants/types.h"

#define GGUF_MAGIC "GGUF"
// Stands in for the magic while a file is filled in place.
#define UNFINISHED_MAGIC "gguf"

typedef struct {
    const char *name;
    Shape shape;
    TensorType type;
    uint64_t offset; // from the start of the data
} TensorInfo;

typedef struct {
    Metadata metadata;
    struct {
        TensorInfo *items;
        size_t count;
    } tensors;
    uint64_t alignment, size, data_start; // the size is without the padding
} Header;

static inline uint64_t tensor_info_bytes(const TensorInfo *info) {
    return type_bytes(info->type, shape_weights(&info->shape));
}

// Reads versions 2 and 3, and checks that every tensor lies within the file.
bool header_read(Arena *arena, const InputFile *file, Header *header, Error *error);

// Fails with what a file is, if it is something else that people mistake for a model.
bool header_reject_known_format(const InputFile *file, Error *error);
// The same for only what a failed download leaves: nothing, a Git LFS pointer or a web page.
bool header_reject_failed_download(const InputFile *file, Error *error);

// Version 3, without the padding that follows. With NULL for `bytes` it only measures.
size_t header_serialize(const Header *header, char *bytes);
char *header_to_bytes(Arena *arena, const Header *header, size_t *size, Error *error);
size_t header_tensor_entry_size(const char *name, const Shape *shape);
