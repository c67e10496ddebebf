// Chooses an instruction set.
#include "simd/isa.h"

#include <stdlib.h>
#include <strings.h>

#define ISA_STRING(isa, unused) #isa,
static const char *const names[] = {FOR_EACH_ISA(ISA_STRING, _)};

const char *isa_name(Isa isa) { return names[isa]; }

bool isa_supported(Isa isa) {
#if defined(__x86_64__)
    // Every processor with AVX2 and FMA has F16C too.
    if (isa == ISA_avx2)
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (isa == ISA_avx512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#endif
    return isa < ISA_COUNT;
}

bool isa_has_fast_bf16(Isa isa) {
#if defined(__x86_64__)
    return isa == ISA_avx512 && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
#else
    return false;
#endif
}

bool isa_choose(Isa *isa, Error *error) {
    const char *wanted = getenv("GGUFKIT_ISA");
    for (int candidate = ISA_COUNT - 1; candidate >= 0; candidate--) {
        *isa = (Isa)candidate;
        if (isa_supported(*isa) && (!wanted || !*wanted || strcasecmp(wanted, names[candidate]) == 0))
            return true;
    }
    error_set(error, ERROR_USAGE, "GGUFKIT_ISA=%s: this processor runs only", wanted);
    for (Isa candidate = 0; candidate < ISA_COUNT; candidate++)
        if (isa_supported(candidate))
            error_append(error, " %s", names[candidate]);
    return false;
}
