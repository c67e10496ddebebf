// The table of tensor types.
#include "quants/types.h"

#include "base/numbers.h"

#include <strings.h>

#define TYPE(name, weights, bytes) [TYPE_##name] = {#name, weights, bytes}
static const TypeTraits traits[TYPE_COUNT] = {
    TYPE(F32, 1, 4),        TYPE(F16, 1, 2),       TYPE(BF16, 1, 2),       TYPE(F64, 1, 8),        TYPE(I8, 1, 1),
    TYPE(I16, 1, 2),        TYPE(I32, 1, 4),       TYPE(I64, 1, 8),        TYPE(Q4_0, 32, 18),     TYPE(Q4_1, 32, 20),
    TYPE(Q5_0, 32, 22),     TYPE(Q5_1, 32, 24),    TYPE(Q8_0, 32, 34),     TYPE(Q8_1, 32, 36),     TYPE(Q2_K, 256, 84),
    TYPE(Q3_K, 256, 110),   TYPE(Q4_K, 256, 144),  TYPE(Q5_K, 256, 176),   TYPE(Q6_K, 256, 210),   TYPE(Q8_K, 256, 292),
    TYPE(IQ1_S, 256, 50),   TYPE(IQ1_M, 256, 56),  TYPE(IQ2_XXS, 256, 66), TYPE(IQ2_XS, 256, 74),  TYPE(IQ2_S, 256, 82),
    TYPE(IQ3_XXS, 256, 98), TYPE(IQ3_S, 256, 110), TYPE(IQ4_NL, 32, 18),   TYPE(IQ4_XS, 256, 136), TYPE(TQ1_0, 256, 54),
    TYPE(TQ2_0, 256, 66),   TYPE(MXFP4, 32, 17),   TYPE(NVFP4, 64, 36),    TYPE(Q1_0, 128, 18),    TYPE(Q2_0, 64, 18),
};

static const char *const retired_names[TYPE_COUNT] = {
    [4] = "Q4_2",        [5] = "Q4_3",        [31] = "Q4_0_4_4",
    [32] = "Q4_0_4_8",   [33] = "Q4_0_8_8",   [36] = "IQ4_NL_4_4 (or BitNet's I2_S in forks)",
    [37] = "IQ4_NL_4_8", [38] = "IQ4_NL_8_8",
};

static const struct { uint32_t first, last; } fork_ids[] = {{97, 99}, {133, 158}, {202, 233}, {335, 353}, {397, 399}};

const TypeTraits *type_traits(TensorType type) { return &traits[type]; }

bool type_from_id(uint32_t id, TensorType *type, Error *error) {
    if (id < TYPE_COUNT && traits[id].name) {
        *type = (TensorType)id;
        return true;
    }
    if (id < TYPE_COUNT)
        FAIL(error, "type %u is the retired %s, which llama.cpp no longer loads; start from the original model", id,
             retired_names[id]);
    for (size_t i = 0; i < COUNT_OF(fork_ids); i++)
        if (id >= fork_ids[i].first && id <= fork_ids[i].last)
            FAIL(error, "type %u belongs to the fork ik_llama.cpp; use its tools, or start from the original model",
                 id);
    FAIL(error, "unknown type %u; the file is damaged or newer than this version of ggufkit", id);
}

bool type_from_name(const char *name, TensorType *type) {
    for (*type = 0; *type < TYPE_COUNT; ++*type)
        if (traits[*type].name && strcasecmp(traits[*type].name, name) == 0)
            return true;
    return false;
}
