// What every part of libggufkit shares: tensor types, and how long work is run.
#ifndef GGUFKIT_BASE_H
#define GGUFKIT_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// clang-format off
#ifdef __cplusplus
#define GK_BEGIN_API extern "C" { _Pragma("GCC visibility push(default)")
#define GK_END_API _Pragma("GCC visibility pop") }
#else
#define GK_BEGIN_API _Pragma("GCC visibility push(default)")
#define GK_END_API _Pragma("GCC visibility pop")
#endif
// clang-format on

GK_BEGIN_API

// A type's id in GGUF. gk_type_from_name gives the quantized ones.
typedef int gk_type;
enum { GK_NO_TYPE = -1, GK_F32 = 0, GK_F16 = 1, GK_I32 = 26, GK_BF16 = 30 };

// In any letter case. GK_NO_TYPE if there is none.
gk_type gk_type_from_name(const char *name);
// NULL for an id that is not in use.
const char *gk_type_name(gk_type type);
// The bytes that `count` values take. 0 unless they are whole blocks of a known type.
size_t gk_type_bytes(gk_type type, size_t count);

// All zeros, or a NULL pointer, gives the defaults.
typedef struct {
    int threads; // 0 for all that the process may use
    // Called now and then on the calling thread. Returning false cancels the work.
    bool (*progress)(void *context, uint64_t done, uint64_t total);
    void *context;
} gk_options;

// Filled by a call that fails. Every function accepts NULL for it.
typedef struct {
    bool cancelled; // by the progress callback
    char message[2048];
} gk_error;

// Such as "0.1.0".
const char *gk_version(void);

GK_END_API
#endif
