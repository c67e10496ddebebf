// Collects remarks for the caller.
#include "base/notes.h"

#include "base/text.h"

bool notes_add(Notes *notes, NoteLevel level, Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_format_list(notes->arena, error, format, arguments);
    va_end(arguments);
    TRY(text);
    // The outputs of one job make many of the same remarks in turn.
    for (size_t i = notes->count; i-- && notes->count - i <= 64;)
        if (text_equals(notes->items[i].text, text))
            return true;
    TRY_APPEND(notes->arena, notes, error, (Note){level, text});
    return true;
}

bool notes_add_tally(Notes *notes, NoteLevel level, Tally tally, const char *remark, Error *error) {
    if (tally.count > 1)
        return notes_add(notes, level, error, "%s: %s and %zu more", remark, tally.first, tally.count - 1);
    return !tally.count || notes_add(notes, level, error, "%s: %s", remark, tally.first);
}

bool notes_refuse_warnings(const Notes *notes, Error *error) {
    for (size_t i = 0; i < notes->count; i++)
        if (notes->items[i].level == NOTE_WARNING)
            FAIL(error, "%s (an error under --strict)", notes->items[i].text);
    return true;
}
