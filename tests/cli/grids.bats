#!/usr/bin/env bats
# quantize on weights that lie on a grid.
load helpers

CALIBRATE=(--calibrate "$ROOT/LICENSE" --chunk-tokens 32 --chunks 8)

# decoded TYPE FLOAT_TYPE: writes grid.gguf in the first, and floats.gguf from that.
decoded() {
    sample-model --type "$1" grid.gguf
    quantize --allow-requantize grid.gguf floats.gguf "$2"
}

@test "a decoded model gets its values back, in every type that holds its grid" {
    decoded Q4_0 F32
    says "lie on a grid, which m-Q5_0.gguf keeps, in: output.weight and 15 more" quantize --pure floats.gguf 'm-{type}.gguf' Q4_0,Q5_0,Q8_0,Q4_1
    quantize --pure --imatrix imatrix.gguf floats.gguf 'i-{type}.gguf' Q4_0,Q5_0,Q8_0
    quantize --pure --allow-requantize grid.gguf direct.gguf Q8_0
    quantize --tensor-type 'attn_[qkv].w=q5_0' floats.gguf rule.gguf COPY
    for file in {m,i}-Q{4,5,8}_0.gguf direct.gguf rule.gguf; do
        gguf-inspect diff --max-error 0 grid.gguf "$file"
    done
    gguf-inspect diff --max-error 0.002 grid.gguf m-Q4_1.gguf
}

@test "a grid is found through rounding to BF16, whatever the threads and the instruction set" {
    decoded Q4_1 BF16
    quantize --pure -t 3 floats.gguf out.gguf Q5_1
    gguf-inspect diff --max-error 0.005 grid.gguf out.gguf
    GGUFKIT_ISA=portable quantize --pure -t 1 floats.gguf portable.gguf Q5_1
    cmp out.gguf portable.gguf
}

@test "a note names the type that would keep a grid, and ordinary weights get none" {
    decoded Q4_0 BF16
    says "rounds again; the type Q4_0 would keep it" quantize --strict --dry-run floats.gguf Q4_K_M
    sample-model --sparse zeros.gguf
    for model in in.gguf zeros.gguf; do
        same "$(quantize --dry-run --json $model Q8_0 | jq '.notes | length')" 0
    done
}

@test "calibration leaves a kept grid alone, and rounds the rest" {
    decoded Q4_0 F32
    job=(--pure --tensor-type ffn_down=q3_k floats.gguf)
    quantize "${CALIBRATE[@]}" --effort thorough "${job[@]}" calibrated.gguf Q4_0
    quantize "${job[@]}" plain.gguf Q4_0
    changed=$(gguf-inspect diff --json plain.gguf calibrated.gguf | jq -r '.tensors[] | select(.error.largest > 0) | .name' | xargs)
    same "$changed" "blk.0.ffn_down.weight blk.1.ffn_down.weight"
}

@test "a size target spends no more than keeps a grid" {
    decoded Q4_0 BF16
    for bits in 4.7 9; do
        same "$(types --target-bpw $bits floats.gguf auto | grep -vc -e ' Q4_0' -e 'norm.weight F32')" 0
    done
    quantize "${CALIBRATE[@]}" --target-bpw 6 floats.gguf out.gguf auto
    gguf-inspect diff --max-error 0.005 grid.gguf out.gguf
}
