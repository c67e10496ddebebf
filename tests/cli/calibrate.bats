#!/usr/bin/env bats
# quantize with --calibrate, --distill and size targets.
load helpers

CALIBRATE=(--calibrate "$ROOT/LICENSE" --chunk-tokens 32 --chunks 8)

size() { stat -c %s "$1"; }

@test "calibration keeps the preset's types and size, and leaves no scratch" {
    quantize --imatrix imatrix.gguf in.gguf plain.gguf IQ3_XXS
    says "of memory" quantize "${CALIBRATE[@]}" in.gguf normal.gguf IQ3_XXS
    quantize "${CALIBRATE[@]}" --effort fast in.gguf fast.gguf IQ3_XXS
    same "$(types "${CALIBRATE[@]}" in.gguf IQ3_XXS)" "$(types --imatrix imatrix.gguf in.gguf IQ3_XXS)"
    files_are fast.gguf normal.gguf plain.gguf
}

@test "experts that the text never reaches are still quantized soundly" {
    sample-model --experts 40 --ff 32 --layers 1 experts.gguf
    quantize --calibrate "$ROOT/LICENSE" --chunk-tokens 8 --chunks 1 experts.gguf out.gguf Q5_1
    gguf-inspect diff --max-error 0.1 experts.gguf out.gguf
}

@test "a size target is filled and never passed, and its recipe gives the same types" {
    quantize --imatrix imatrix.gguf in.gguf preset.gguf Q3_K_M
    target=$(size preset.gguf)
    quantize --imatrix imatrix.gguf --target-size "${target}B" --tensor-type 'blk.0.attn_k=Q8_0' --save-recipe recipe.txt in.gguf out.gguf auto
    [ "$(size out.gguf)" -le "$target" ]
    [ "$(size out.gguf)" -ge $((target * 99 / 100)) ]
    says Q8_0 grep 'blk.*0.*attn_k' recipe.txt
    quantize --imatrix imatrix.gguf --tensor-type-file recipe.txt in.gguf again.gguf Q4_K_M
    gguf-inspect diff --max-error 0 out.gguf again.gguf

    quantize --imatrix imatrix.gguf --target-size "${target}B" --split-max-tensors 4 in.gguf part.gguf auto
    [ "$(cat part-*.gguf | wc -c)" -le "$target" ]
    quantize --json --target-bpw 4.25 in.gguf bits.gguf auto | jq -e '.outputs[0].bits_per_weight | . > 4.2 and . <= 4.25'
}

@test "a size target's file is called mixed in every report, until a preset replaces its types" {
    says "ggml-model-mixed-5.5bpw.gguf: mixed, " quantize --target-bpw 5.5 in.gguf auto
    report=$(quantize --json --target-size 900000 in.gguf 'm-{type}.gguf' auto)
    same "$(jq -r '.outputs[0] | "\(.path) \(.type) \(.type_label)"' <<<"$report")" "m-mixed-900kB.gguf auto mixed"

    mv ggml-model-mixed-5.5bpw.gguf mix.gguf
    says "file type     mixed, 5." gguf-inspect mix.gguf
    gguf-inspect --json mix.gguf | jq -e '.models[0] | .type_label == "mixed" and (.file_type | test("^I?Q[456]_"))'
    quantize --allow-requantize mix.gguf preset.gguf Q8_0
    says "file type     Q8_0" gguf-inspect preset.gguf

    judge=(gguf-eval -m mix.gguf preset.gguf -f "$ROOT/LICENSE" -c 32 --chunks 1)
    same "$("${judge[@]}" --html page.html | awk '{ print $2 }' | xargs)" "type mixed Q8_0"
    says "<td>mix.gguf<td>mixed<td>" cat page.html
    same "$("${judge[@]}" --json | jq -r '.models[].type_label' | xargs)" "mixed Q8_0"
}

@test "the least size that an error states is accepted, in the target's own unit" {
    least() { quantize --dry-run "$@" 2>&1 | sed -n 's/.*needs at least //p'; }
    for limit in --quiet --split-max-size=100K; do
        read -r bytes unit <<<"$(least --target-size 10K $limit in.gguf auto)"
        same "$unit" bytes
        same "$(quantize --dry-run --json --target-size "$bytes" $limit in.gguf auto | jq '.outputs[0].bytes')" "$bytes"
        fails 1 "at least $bytes bytes" quantize --target-size $((bytes - 1)) $limit in.gguf auto
    done
    read -r bits unit <<<"$(least --target-bpw 0.5 in.gguf auto)"
    same "$unit" "bits per weight"
    quantize --dry-run --target-bpw "$bits" in.gguf auto
    fails 1 "at least $bits" quantize --target-bpw "$(jq -n "$bits - 0.002")" in.gguf auto
}

@test "calibration runs the model as it is edited" {
    sample-model --layers 1 --ff 256 small.gguf
    edit=llama.rope.freq_base=float:3
    gguf-edit small.gguf --set $edit -o edited.gguf
    quantize "${CALIBRATE[@]}" --effort fast edited.gguf expected.gguf Q4_0
    quantize "${CALIBRATE[@]}" --effort fast --override-kv $edit small.gguf out.gguf Q4_0
    gguf-inspect diff --max-error 0 expected.gguf out.gguf
}

@test "float types are not calibrated, and neither they nor a dry run read the model early" {
    says "--calibrate has no effect" quantize "${CALIBRATE[@]}" --distill --analysis work in.gguf 'm-{type}.gguf' F16,BF16,F32,COPY
    quantize in.gguf plain.gguf F16
    cmp m-F16.gguf plain.gguf
    [ ! -e work ]
    needs_read_counts
    sample-model --sparse --layers 16 --width 1024 --ff 4096 large.gguf
    [ "$(bytes_read quantize --dry-run "${CALIBRATE[@]}" large.gguf Q4_0)" -lt $(($(size large.gguf) / 10)) ]
    [ "$(bytes_read quantize "${CALIBRATE[@]}" large.gguf plain.gguf Q4_0)" -lt $(($(size large.gguf) / 10)) ]
}

@test "a finished job removes only its own work" {
    sample-model --layers 1 --ff 256 small.gguf
    job=(quantize -t 1 "${CALIBRATE[@]}" --effort fast small.gguf 'm-{type}.gguf')
    fails 1 "m-Q4_0.gguf.ggufkit-work" faulty FAULT=full FAULT_AT=60 "${job[@]}" Q4_0
    left=$(ls m-Q4_0.gguf.ggufkit-work)
    "${job[@]}" Q5_0
    "${job[@]}" Q4_0 --chunks 1
    same "$(ls m-Q4_0.gguf.ggufkit-work)" "$left"
    [ ! -e m-Q5_0.gguf.ggufkit-work ]
}

@test "a preset and a size target share one measurement of sensitivities" {
    quantize "${CALIBRATE[@]}" --analysis work in.gguf preset.gguf Q2_K
    quantize "${CALIBRATE[@]}" --analysis work --target-size "$(size preset.gguf)B" in.gguf out.gguf auto
    same "$(find work -name 'sensitivity-*' | wc -l)" 1
    [ "$(size out.gguf)" -le "$(size preset.gguf)" ]
}

@test "parts take a saved analysis, and refuse to make their own" {
    job=("${CALIBRATE[@]}" --analysis work --split-max-tensors 8 in.gguf)
    fails 1 --analyse-only quantize --part 1/2 "${job[@]}" part.gguf Q4_0
    quantize --analyse-only "${job[@]}" part.gguf Q4_0
    [ -z "$(find . -name 'part*')" ]
    quantize --part 1/2 "${job[@]}" part.gguf Q4_0
    quantize --part 2/2 "${job[@]}" part.gguf Q4_0
    quantize "${CALIBRATE[@]}" in.gguf whole.gguf Q4_0
    gguf-inspect diff --max-error 0 whole.gguf part-00001-*.gguf
    fails 1 --analyse-only quantize --part 1/2 "${job[@]}" --chunks 7 other.gguf Q4_0
    poke in.gguf -40002 '\x01\x3c'
    fails 1 --analyse-only quantize --part 1/2 "${job[@]}" other.gguf Q4_0
}

# resumes_at_any_stage EFFORT
resumes_at_any_stage() {
    job=(-t 1 "${CALIBRATE[@]}" --chunks 2 --effort "$1" in.gguf)
    quantize "${job[@]}" whole.gguf Q4_1
    for ((at = 3; ; at = at * 3 / 2)); do
        rm -rf out.gguf*
        fault=$([ $((at % 2)) = 0 ] && echo full || echo signal:9)
        faulty FAULT_AT=$at FAULT="$fault" quantize "${job[@]}" out.gguf Q4_1 && break
        [ ! -e out.gguf ]
        quantize --resume "${job[@]}" out.gguf Q4_1
        cmp whole.gguf out.gguf
        files_are out.gguf whole.gguf
    done
    [ "$at" -gt 50 ]
}

@test "after a kill or a full disk at any stage, --resume gives the same file" {
    resumes_at_any_stage normal
}

@test "so it does when the quantized model runs beside the original" {
    resumes_at_any_stage thorough
}

@test "several size targets give a file each, as each would be alone" {
    sample-model --layers 1 --ff 256 small.gguf
    quantize "${CALIBRATE[@]}" --target-bpw 4 --target-size 400K small.gguf '{type}.gguf' Q4_0,auto
    quantize "${CALIBRATE[@]}" --target-bpw 4 small.gguf alone.gguf auto
    cmp alone.gguf mixed-4bpw.gguf
    files_are Q4_0.gguf alone.gguf mixed-400kB.gguf mixed-4bpw.gguf small.gguf
    fails 2 "{type}" quantize --target-bpw 4 --target-bpw 5 small.gguf out.gguf auto
    fails 2 "further apart" quantize --target-size 400001 --target-size 400002 small.gguf 'near-{type}.gguf' auto
    [ ! -e near-mixed-400kB.gguf ]
}

@test "outputs that share one pass over the text are what each would be alone" {
    sample-model --layers 1 --ff 256 small.gguf
    quantize "${CALIBRATE[@]}" small.gguf 'both-{type}.gguf' Q4_0,Q2_K
    for type in Q4_0 Q2_K; do
        quantize "${CALIBRATE[@]}" small.gguf "$type.gguf" $type
        cmp "$type.gguf" "both-$type.gguf"
    done
}

# A run's cost is the number of its calls that change the disk. The text makes two batches.
@test "an interrupted sensitivity pass goes on from where it was, and counts no token twice" {
    for _ in {1..12}; do cat "$ROOT/LICENSE"; done >long.txt
    job=(quantize -q -t 1 --calibrate long.txt --chunk-tokens 32 --chunks 130 --effort thorough --analyse-only --analysis work
        "$ROOT/tests/golden/folder" out.gguf Q8_0)
    "${job[@]}"
    mv work whole
    last=
    for ((at = 5; ; at += 17)); do
        rm -rf work
        faulty FAULT_AT=$at FAULT=signal:9 "${job[@]}" || true
        [ -n "$(find work -name 'sensitivity-????????????????.unfinished')" ] || break
        last=$at
        "${job[@]}"
        diff -r whole work
    done

    rm -rf work
    faulty FAULT_AT="$last" FAULT=full "${job[@]}" || true
    faulty FAULT_AT=$((last / 2)) FAULT=signal:9 "${job[@]}" || true
    cmp whole/sensitivity-* work/sensitivity-????????????????
}

@test "distilling needs a chunk to hold out" {
    fails 1 "two chunks" quantize "${CALIBRATE[@]}" --chunks 1 --generated-tokens 0 --distill in.gguf few.gguf Q2_K
}

@test "options that do not go together are refused" {
    fails 2 "auto goes with" quantize in.gguf out.gguf auto
    fails 2 "auto goes with" quantize --target-size 1G in.gguf out.gguf Q4_0
    fails 2 "need --calibrate" quantize --distill in.gguf out.gguf Q4_0
    fails 2 "takes the place of --imatrix" quantize "${CALIBRATE[@]}" --imatrix imatrix.gguf in.gguf out.gguf Q4_0
    echo short >short.txt
    fails 1 "too little text" quantize --calibrate short.txt in.gguf out.gguf Q4_0
    files_are short.txt
}

@test "the example pipeline publishes shards with a manifest, unless its gate fails" {
    tiny=$ROOT/tests/golden/folder
    cat "$ROOT/LICENSE" "$ROOT/LICENSE" "$ROOT/LICENSE" >text.txt
    SHARD_SIZE=20K "$ROOT/examples/publish.sh" "$tiny" "$tiny/adapter" text.txt text.txt out
    (cd out && sha256sum --check SHA256SUMS)
    gguf-inspect verify out/model-Q4_K_M-00002-*.gguf
    MAX_KLD=1e-9 fails 3 "" "$ROOT/examples/publish.sh" "$tiny" "$tiny/adapter" text.txt text.txt refused
    same "$(ls -A refused)" ''
}
