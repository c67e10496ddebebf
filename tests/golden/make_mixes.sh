#!/usr/bin/env bash
# Remakes mixes.txt: for each model, preset and use of an imatrix, a checksum of llama-quantize's "name type" lines.
# Runs that it refuses are left out. usage: make_mixes.sh BUILD_FOLDER LLAMA_CPP_FOLDER
set -euo pipefail
here=$(dirname "$0")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
presets="Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q2_K_S Q3_K_S Q3_K_M Q3_K_L Q4_K_S Q4_K_M Q5_K_S Q5_K_M Q6_K IQ4_NL IQ4_XS F16 BF16 F32
    IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ2_M IQ3_XXS IQ3_XS IQ3_S IQ3_M TQ1_0 TQ2_0 MXFP4_MOE Q1_0"

while read -r model options; do
    # shellcheck disable=SC2086 # a list of words
    "$1/tests/support/sample-model" $options --sparse --imatrix "$work/imatrix.gguf" "$work/model.gguf"
    for preset in $presets; do
        for use in plain imatrix; do
            flags=()
            [ $use = plain ] || flags=(--imatrix "$work/imatrix.gguf")
            "$2/bin/llama-quantize" --dry-run "${flags[@]}" "$work/model.gguf" "$preset" >"$work/log" 2>&1 || continue
            grep -q 'will require an imatrix' "$work/log" && continue
            sed -nE -e 's/^\[ *[0-9]+\/ *[0-9]+\] +([^ ]+) .*-> .*\((.*)\)$/\1 \U\2/p;t' \
                -e 's/^\[ *[0-9]+\/ *[0-9]+\] +([^ ]+) .*type = +([^,]+),.*/\1 \U\2/p' "$work/log" |
                cksum | { read -r sum _ && echo "$model $preset $use $sum"; }
        done
    done
done <"$here/mix-models.txt" >"$here/mixes.txt"
