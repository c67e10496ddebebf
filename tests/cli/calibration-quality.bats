#!/usr/bin/env bats
# What calibration gains, judged on other text than it has seen.
load helpers
load fixtures

TEXTS=$ROOT/tests/golden/texts
CALIBRATE=(-q --calibrate "$TEXTS/calibration.txt" --chunk-tokens 32)

# kld MODEL [REFERENCE]
kld() { gguf-eval -q --json -m "$1" --reference "${2:-in.gguf}" -f "$TEXTS/held-out.txt" -c 32 --chunks 16 | jq -e .models[0].kld.mean; }
below() { echo "$1 < $2 * $3" && jq -en "$1 < $2 * $3"; }

@test "calibration beats an imatrix of the same text, at every effort" {
    gguf-imatrix -q -m in.gguf -f "$TEXTS/calibration.txt" -c 32 --chunks 16 -o measured.gguf
    quantize -q --imatrix measured.gguf in.gguf plain.gguf IQ3_XXS
    quantize "${CALIBRATE[@]}" --chunks 16 in.gguf normal.gguf IQ3_XXS
    quantize "${CALIBRATE[@]}" --chunks 16 --effort fast in.gguf fast.gguf IQ3_XXS
    quantize "${CALIBRATE[@]}" --chunks 16 --effort thorough in.gguf thorough.gguf IQ3_XXS
    plain=$(kld plain.gguf)
    below "$(kld thorough.gguf)" 0.8 "$plain"
    below "$(kld fast.gguf)" 0.8 "$plain"
    below "$(kld normal.gguf)" 0.8 "$plain"
}

@test "measured sensitivities beat the preset at its size" {
    quantize "${CALIBRATE[@]}" --chunks 16 --analysis work in.gguf preset.gguf Q2_K
    quantize "${CALIBRATE[@]}" --chunks 16 --analysis work --target-size "$(stat -c %s preset.gguf)B" in.gguf out.gguf auto
    [ "$(stat -c %s out.gguf)" -le "$(stat -c %s preset.gguf)" ]
    below "$(kld out.gguf)" 1 "$(kld preset.gguf)"
}

@test "every architecture calibrates and distills to a better model than plain rounding gives" {
    for name in $(fixtures_with logits | grep -v _vision); do
        fixture "$name"
        quantize -q --pure "$name" "$name-plain.gguf" Q4_0
        quantize "${CALIBRATE[@]}" --pure --distill "$name" "$name.gguf" Q4_0
        quantize "${CALIBRATE[@]}" --pure --generated-tokens 0 --effort thorough "$name" "$name-corrected.gguf" Q4_0
        echo "$name"
        plain=$(kld "$name-plain.gguf" "$name")
        below "$(kld "$name.gguf" "$name")" 1 "$plain"
        below "$(kld "$name-corrected.gguf" "$name")" 1 "$plain"
    done
}

# shuffled_words COUNT: a longer text, drawn from the calibration text's words in the same way everywhere.
shuffled_words() {
    tr -s ' ' '\n' <"$TEXTS/calibration.txt" | awk -v count="$1" '{ words[NR - 1] = $0 }
        END { for (state = 1; count--; state = state * 16807 % 2147483647) printf "%s ", words[state % NR] }'
}

@test "distilling lowers the divergence further" {
    sample-model --layers 1 --width 64 --ff 64 --heads 2 --kv-heads 1 small.gguf
    shuffled_words 4000 >long.txt
    job=(--calibrate long.txt --generated-tokens 0 --chunk-tokens 32 --effort fast --output-tensor-type F16 --token-embedding-type F16 small.gguf)
    quantize -q "${job[@]}" calibrated.gguf Q4_0
    says "its result is kept" quantize --distill "${job[@]}" distilled.gguf Q4_0
    below "$(kld distilled.gguf small.gguf)" 0.9 "$(kld calibrated.gguf small.gguf)"
}

@test "distilling takes norms that are stored narrower than they are written" {
    sample-model --layers 1 --ff 256 --norm-type F16 narrow.gguf
    quantize -q --tensor-type norm=F32 narrow.gguf wide.gguf COPY
    for name in narrow wide; do
        quantize "${CALIBRATE[@]}" --chunks 8 --effort fast --distill --tensor-type norm=F32 "$name.gguf" "$name-out.gguf" Q4_0
    done
    gguf-inspect diff --max-error 0 narrow-out.gguf wide-out.gguf
}
