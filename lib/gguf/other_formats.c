// Names the files that people mistake for a GGUF.
#include "gguf/header.h"

#include "base/numbers.h"

#include <string.h>

#define OLD_GGML "an old GGML file, from before GGUF; convert the original model again"
#define WEB_PAGE "a web page, not a model; download the file itself rather than the page that shows it"

enum { FAILED_DOWNLOADS = 4 }; // they come first

static const struct {
    size_t offset;
    const char *signature, *description;
} formats[] = {
    {0, "version https://git-lfs", "a Git LFS pointer, not the file itself; fetch that with 'git lfs pull'"},
    {0, "<!DOCTYPE", WEB_PAGE},
    {0, "<!doctype", WEB_PAGE},
    {0, "<html", WEB_PAGE},
    {0, "lmgg", OLD_GGML},
    {0, "fmgg", OLD_GGML},
    {0, "tjgg", OLD_GGML},
    {0, "algg", OLD_GGML},
    {0, "PK\3\4", "a zip archive or PyTorch checkpoint, not a GGUF"},
    {0, "\x1f\x8b\x08", "compressed with gzip; unpack it first"},
    {0, UNFINISHED_MAGIC, "left unfinished by a run that was killed; make it again"},
    {8, "{\"", "a safetensors file, not a GGUF; to convert it, name its folder"},
};

static bool reject(const InputFile *file, size_t count, Error *error) {
    char start[32] = {0};
    if (!file->status.size)
        FAIL(error, "%s: the file is empty", file->path);
    TRY(input_read(file, 0, start, min_u64(sizeof start, file->status.size), error));
    if (memcmp(start, GGUF_MAGIC, 4) == 0)
        return true;
    for (size_t i = 0; i < count; i++)
        if (memcmp(start + formats[i].offset, formats[i].signature, strlen(formats[i].signature)) == 0)
            FAIL(error, "%s: is %s", file->path, formats[i].description);
    return true;
}

bool header_reject_known_format(const InputFile *file, Error *error) { return reject(file, COUNT_OF(formats), error); }
bool header_reject_failed_download(const InputFile *file, Error *error) {
    return reject(file, FAILED_DOWNLOADS, error);
}
