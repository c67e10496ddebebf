// Reads the directory of a zip archive, with the Zip64 extensions.
#include "import/zip.h"

#include "base/cursor.h"
#include "base/numbers.h"

enum {
    END_BYTES = 22,
    LOCATOR_BYTES = 20,
    END64_BYTES = 56,
    ENTRY_BYTES = 46,
    LOCAL_BYTES = 30,
    MAX_MEMBERS = 1 << 20
};

static uint64_t number_at(const char *bytes, size_t offset, size_t size) {
    uint64_t number = 0;
    memcpy(&number, bytes + offset, size);
    return number;
}

static bool fail_as_damaged(const InputFile *file, Error *error) {
    FAIL(error, "%s: the zip archive is truncated or damaged; download it again", file->path);
}

static bool read_record(const InputFile *file, uint64_t offset, const char *signature, char *record, size_t size,
                        Error *error) {
    if (offset > file->status.size || size > file->status.size - offset)
        return fail_as_damaged(file, error);
    return input_read(file, offset, record, size, error) &&
           (memcmp(record, signature, 4) == 0 || fail_as_damaged(file, error));
}

// PyTorch writes no comment, so the end record is the last thing in the file.
static bool find_directory(const InputFile *file, uint64_t *start, uint64_t *count, Error *error) {
    char end[END_BYTES], locator[LOCATOR_BYTES], end64[END64_BYTES];
    const uint64_t end_offset = file->status.size - END_BYTES;
    TRY(read_record(file, end_offset, "PK\5\6", end, sizeof end, error));
    *count = number_at(end, 10, 2);
    *start = number_at(end, 16, 4);
    if (read_record(file, end_offset - LOCATOR_BYTES, "PK\6\7", locator, sizeof locator, error)) {
        TRY(read_record(file, number_at(locator, 8, 8), "PK\6\6", end64, sizeof end64, error));
        *count = number_at(end64, 32, 8);
        *start = number_at(end64, 48, 8);
    }
    return (*start <= end_offset && *count <= MAX_MEMBERS) || fail_as_damaged(file, error);
}

// The Zip64 field holds, in order, whichever of the three numbers did not fit 32 bits.
static void widen(const char *extra, size_t size, uint64_t numbers[3]) {
    for (size_t field = 0; field + 4 <= size; field += 4 + number_at(extra, field + 2, 2))
        for (size_t i = 0, next = field + 4; number_at(extra, field, 2) == 1 && i < 3 && next + 8 <= size; i++)
            if (numbers[i] == UINT32_MAX) {
                numbers[i] = number_at(extra, next, 8);
                next += 8;
            }
}

static bool read_member(Arena *arena, Cursor *cursor, ZipMember *member) {
    const char *entry = cursor_take(cursor, arena, ENTRY_BYTES, "bytes of a zip entry");
    TRY(entry && (memcmp(entry, "PK\1\2", 4) == 0 || fail_as_damaged(cursor->file, cursor->error)));
    const char *name = cursor_take(cursor, arena, number_at(entry, 28, 2), "bytes of a name");
    const char *extra = cursor_take(cursor, arena, number_at(entry, 30, 2), "bytes of a zip entry");
    TRY(name && extra && cursor_skip(cursor, number_at(entry, 32, 2), 1, "bytes of a comment"));
    uint64_t numbers[] = {number_at(entry, 24, 4), number_at(entry, 20, 4), number_at(entry, 42, 4)};
    widen(extra, number_at(entry, 30, 2), numbers);
    const char *slash = strchr(name, '/');
    *member = (ZipMember){slash ? slash + 1 : name, numbers[2], numbers[0], number_at(entry, 10, 2) == 0};
    return true;
}

bool zip_index(Arena *arena, const InputFile *file, NameIndex *members, Error *error) {
    Cursor cursor;
    uint64_t count = 0;
    cursor_start(&cursor, file, UINT64_MAX, error);
    TRY(find_directory(file, &cursor.position, &count, error) &&
        cursor_expect(&cursor, count, ENTRY_BYTES, "zip entries"));
    ZipMember *list = ARENA_NEW(arena, ZipMember, count, error);
    TRY(list);
    for (uint64_t i = 0; i < count; i++)
        TRY(read_member(arena, &cursor, &list[i]));
    return name_index_build(arena, list, count, sizeof *list, members, error);
}

bool zip_locate(const InputFile *file, const ZipMember *member, uint64_t *offset, Error *error) {
    char local[LOCAL_BYTES];
    if (!member->stored)
        FAIL(error, "%s: %s is compressed, which torch.save never does; save the checkpoint again", file->path,
             member->name);
    TRY(read_record(file, member->header_offset, "PK\3\4", local, sizeof local, error));
    *offset = member->header_offset + LOCAL_BYTES + number_at(local, 26, 2) + number_at(local, 28, 2);
    return (*offset <= file->status.size && member->size <= file->status.size - *offset) ||
           fail_as_damaged(file, error);
}
