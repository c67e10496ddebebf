// Reads a state dict that torch.save wrote: a zip archive of one pickle and the storages that it refers to.
#include "import/checkpoint.h"

#include "base/numbers.h"
#include "import/pickle.h"
#include "import/zip.h"
#include "tensor/ops.h"

#include <stdio.h>

#define MAX_PICKLE_BYTES (16 * MIB)

typedef struct {
    Arena *arena;
    const InputFile *file;
    NameIndex members;
    Checkpoint *checkpoint;
    Error *error;
} Archive;

static const StoredType *named_type(const Pickled *name) {
    return name->kind == PICKLE_NAME && text_starts_with(name->text, "torch ")
               ? stored_type_find(name->text + strlen("torch "))
               : NULL;
}

static bool read_sizes(const Pickled *tuple, Shape *shape) {
    TRY(tuple->kind == PICKLE_LIST && tuple->list.count <= MAX_RANK);
    *shape = (Shape){(uint32_t)tuple->list.count};
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        const Pickled *size = pickle_item(tuple, shape->rank - 1 - axis);
        TRY(size->kind == PICKLE_INTEGER && size->integer >= 0);
        shape->sizes[axis] = (uint64_t)size->integer;
    }
    return true;
}

static bool is_contiguous(const Shape *shape, const Shape *strides) {
    uint64_t expected = 1;
    for (uint32_t axis = 0; axis < shape->rank; expected *= shape->sizes[axis++])
        TRY(shape->sizes[axis] == 1 || strides->sizes[axis] == expected);
    return true;
}

// The arguments are storage, offset, sizes, strides, two that do not matter, and in version 3 the type.
// A storage is ("storage", class, key, device, count).
static bool add_tensor(const Archive *archive, const char *name, const Pickled *arguments) {
    Error *error = archive->error;
    const Pickled *storage = pickle_item(arguments, 0)->inner, *skipped = pickle_item(arguments, 1);
    const StoredType *type = named_type(pickle_item(storage, 1));
    type = type ? type : named_type(pickle_item(arguments, 6));
    char member_name[96];
    snprintf(member_name, sizeof member_name, "data/%s", pickle_item(storage, 2)->text);
    const ZipMember *member = name_index_find(&archive->members, member_name);
    Shape shape, strides;
    uint64_t start = 0, offset = 0;
    if (!type || !member || !read_sizes(pickle_item(arguments, 2), &shape) ||
        !read_sizes(pickle_item(arguments, 3), &strides) || !shape_is_possible(&shape) || skipped->integer < 0 ||
        !checked_multiply((uint64_t)skipped->integer, type->bytes, &start) ||
        start + shape_weights(&shape) * type->bytes > member->size)
        FAIL(error, "%s: damaged: tensor %s does not match its storage", archive->file->path, name);
    const Shape flipped = {2, {shape.sizes[1], shape.sizes[0]}};
    const bool transposed = !is_contiguous(&shape, &strides);
    if (transposed && (shape.rank != 2 || !is_contiguous(&flipped, &(Shape){2, {strides.sizes[1], strides.sizes[0]}})))
        FAIL(error, "%s: tensor %s is a strided view; make it contiguous and save it again", archive->file->path, name);
    TRY(zip_locate(archive->file, member, &offset, error));
    TRY(checkpoint_add(archive->arena, archive->checkpoint, name, type, transposed ? flipped : shape, archive->file,
                       offset + start, error));
    StoredTensor *added = &archive->checkpoint->tensors.items[archive->checkpoint->tensors.count - 1];
    if (transposed && !(added->data = tensor_transpose(archive->arena, added->data, error)))
        FAIL_WITHIN(error, "%s: tensor %s", archive->file->path, name);
    return true;
}

static bool is_call_of(const Pickled *value, const char *name) {
    return value->kind == PICKLE_CALL && text_starts_with(value->text, name);
}

static const Pickled *read_state(const Archive *archive, Arena *scratch) {
    const InputFile *file = archive->file;
    const ZipMember *pickle = name_index_find(&archive->members, "data.pkl"),
                    *order = name_index_find(&archive->members, "byteorder");
    if (!pickle || pickle->size > MAX_PICKLE_BYTES || (order && order->size != strlen("little")))
        FAIL(archive->error, "%s: is not a little-endian PyTorch checkpoint with a data.pkl of at most 16 MiB",
             file->path);
    uint64_t offset = 0;
    char *bytes = ARENA_NEW(scratch, char, pickle->size, archive->error);
    TRY(bytes && zip_locate(file, pickle, &offset, archive->error) &&
        input_read(file, offset, bytes, pickle->size, archive->error));
    const Pickled *state = pickle_read(scratch, bytes, pickle->size, archive->error);
    if (!state)
        FAIL_WITHIN(archive->error, "%s", file->path);
    if (state->kind != PICKLE_DICTIONARY && !is_call_of(state, "collections OrderedDict"))
        FAIL(archive->error, "%s: does not hold a state dict", file->path);
    return state;
}

static bool read_archive(Archive *archive, Arena *scratch) {
    char magic[2] = {0};
    TRY(input_read(archive->file, 0, magic, min_u64(archive->file->status.size, 2), archive->error));
    if (memcmp(magic, "PK", 2) != 0)
        FAIL(archive->error, "%s: is not a zip archive; if PyTorch before 1.6 saved it, save it again",
             archive->file->path);
    TRY(zip_index(scratch, archive->file, &archive->members, archive->error));
    const Pickled *state = read_state(archive, scratch);
    TRY(state);
    for (size_t i = 0; i < state->list.count; i += 2) {
        const char *name = pickle_item(state, i)->text;
        const Pickled *value = pickle_item(state, i + 1);
        if (is_call_of(value, "torch._utils _rebuild_parameter"))
            value = pickle_item(value->inner, 0);
        if (!is_call_of(value, "torch._utils _rebuild_tensor") || strnlen(name, 512) == 512)
            FAIL(archive->error, "%s: the entry '%.200s' is not a tensor", archive->file->path, name);
        TRY(add_tensor(archive, name, value->inner));
    }
    return true;
}

bool torch_read(Arena *arena, const InputFile *file, Checkpoint *checkpoint, Error *error) {
    Arena scratch = {0};
    const bool ok = read_archive(&(Archive){arena, file, .checkpoint = checkpoint, .error = error}, &scratch);
    arena_free(&scratch);
    return ok;
}
