#!/bin/sh
# Checks that each folder of lib/ includes only those before it, that intrinsics stay in lib/simd, and that only
# lib/engine sees the fields of its graphs and tensors.
set -eu
allowed=
status=0
for folder in base jinja simd quants gguf execution stream engine architecture model tokenizer import loadable lora \
    inspect recipe write network generate calibrate job options api; do
    allowed="${allowed:+$allowed|}$folder"
    if grep -rn '^#include "' "lib/$folder" | grep -Ev "\"($allowed|codebooks|architectures)/"; then
        status=1
    fi
done
for folder in lib/*; do
    echo "${folder#lib/}" | grep -Eqx "$allowed" || { echo "$folder has no place in the order" && status=1; }
done
if grep -rnE 'intrin\.h|arm_neon\.h' lib tools | grep -v '^lib/simd/'; then
    status=1
fi
# Any other header of the engine that included node.h would pass it on.
if grep -rnE 'engine/node\.h|struct gk_(tensor|graph) \{' lib tools examples | grep -Ev '^lib/engine/(node\.h|[a-z_.]+\.c):'; then
    status=1
fi
exit $status
