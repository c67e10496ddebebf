// The table of presets.
#include "recipe/presets.h"

#include "base/numbers.h"
#include "base/text.h"

#include <strings.h>

#define PRESET(name, base) \
    { #name, MIX_##name, TYPE_##base }

// Smallest first. Of several with one file type, the first is the one that the number means.
static const Preset presets[] = {
    PRESET(Q1_0, Q1_0),
    PRESET(IQ1_S, IQ1_S),
    PRESET(TQ1_0, TQ1_0),
    PRESET(IQ1_M, IQ1_M),
    PRESET(TQ2_0, TQ2_0),
    PRESET(IQ2_XXS, IQ2_XXS),
    PRESET(IQ2_XS, IQ2_XS),
    PRESET(IQ2_S, IQ2_XS),
    PRESET(IQ2_M, IQ2_S),
    PRESET(Q2_K_S, Q2_K),
    PRESET(Q2_K, Q2_K),
    {"Q2_K_L", MIX_Q2_K, TYPE_Q2_K, .fine_ends = true},
    PRESET(IQ3_XXS, IQ3_XXS),
    PRESET(IQ3_XS, IQ3_S),
    PRESET(IQ3_S, IQ3_S),
    PRESET(Q3_K_S, Q3_K),
    PRESET(IQ3_M, IQ3_S),
    PRESET(Q3_K_M, Q3_K),
    {"Q3_K", MIX_Q3_K_M, TYPE_Q3_K},
    PRESET(Q3_K_L, Q3_K),
    {"Q3_K_XL", MIX_Q3_K_L, TYPE_Q3_K, .fine_ends = true},
    PRESET(IQ4_XS, IQ4_XS),
    PRESET(MXFP4_MOE, MXFP4),
    PRESET(IQ4_NL, IQ4_NL),
    PRESET(Q4_0, Q4_0),
    PRESET(Q4_K_S, Q4_K),
    PRESET(Q4_K_M, Q4_K),
    {"Q4_K", MIX_Q4_K_M, TYPE_Q4_K},
    {"Q4_K_L", MIX_Q4_K_M, TYPE_Q4_K, .fine_ends = true},
    PRESET(Q4_1, Q4_1),
    PRESET(Q5_0, Q5_0),
    PRESET(Q5_K_S, Q5_K),
    PRESET(Q5_K_M, Q5_K),
    {"Q5_K", MIX_Q5_K_M, TYPE_Q5_K},
    {"Q5_K_L", MIX_Q5_K_M, TYPE_Q5_K, .fine_ends = true},
    PRESET(Q5_1, Q5_1),
    PRESET(Q6_K, Q6_K),
    {"Q6_K_L", MIX_Q6_K, TYPE_Q6_K, .fine_ends = true},
    PRESET(Q8_0, Q8_0),
    PRESET(F16, F16),
    PRESET(BF16, BF16),
    PRESET(F32, F32),
    {"auto", MIX_AUTO, TYPE_F16},
    PRESET(COPY, F32),
};

const Preset *preset_list(size_t *count) {
    *count = COUNT_OF(presets);
    return presets;
}

const Preset *preset_of_file_type(uint64_t file_type) {
    for (size_t i = 0; i < COUNT_OF(presets) && file_type < MIX_AUTO; i++)
        if (presets[i].mix == file_type)
            return &presets[i];
    return NULL;
}

const Preset *preset_find(const char *name) {
    for (size_t i = 0; i < COUNT_OF(presets); i++)
        if (strcasecmp(presets[i].name, name) == 0)
            return &presets[i];
    uint64_t file_type = 0;
    return text_to_count(name, &file_type) ? preset_of_file_type(file_type) : NULL;
}

const Preset *preset_of_type(TensorType type) {
    const Preset *named = preset_find(type_name(type));
    for (size_t i = 0; i < COUNT_OF(presets) && !(named && named->base == type); i++)
        named = &presets[i];
    return named && named->base == type ? named : preset_find("F16");
}
