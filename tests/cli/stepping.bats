#!/usr/bin/env bats
# Sequences that go on from their layers' states, against whole chunks. A new fixture needs no change here.
load helpers
load fixtures

setup() { cd "$BATS_TEST_TMPDIR" || return; }

converted() {
    fixture "$1"
    gguf-convert -q "$1" --outtype f32 --outfile "$1.gguf"
}

# steps_agree MODEL LENGTH...: only the order of sums differs, so the logits agree to a few roundings.
steps_agree() {
    stepped-logits "$@" >gap.json
    echo "$1 $(cat gap.json)"
    jq -e '.largest > 0.1 and .gap < 5e-5 * .largest' gap.json
}

# The fixtures' sliding windows are shorter than the first sequences, and their original contexts than the second.
@test "each architecture gives the same logits step by step as for whole chunks" {
    local singles=()
    for _ in {1..40}; do singles+=(1); done
    for name in $(fixtures_with logits); do
        [ "$name" != bidirectional ] || continue
        converted "$name"
        steps_agree "$name.gguf" 5 "${singles[@]}"
        steps_agree "$name.gguf" 1 2 1 17 3 100 1 1 129 1 1 2 14

        # As in generation. BF16 has 8 bits, and can send a token to another expert.
        BF16_CACHE=1 stepped-logits "$name.gguf" 5 "${singles[@]}" | jq -e '., .mean_gap < 0.01 * .largest'
    done
}

@test "a model whose tokens see later ones cannot be stepped" {
    converted bidirectional
    fails 1 "attention.causal is false, so it can run only on whole chunks" stepped-logits bidirectional.gguf 3 1
}

# Its later layers read the KV caches that calibration keeps in its file of states.
@test "calibrating a model with shared keys resumes to the same file" {
    converted gemma4
    job=(-q -t 1 --calibrate "$ROOT/LICENSE" --chunk-tokens 32 --chunks 2 gemma4.gguf)
    quantize "${job[@]}" whole.gguf Q4_1
    for ((at = 20; ; at = at * 9 / 8)); do
        rm -rf out.gguf*
        faulty FAULT_AT=$at FAULT=full quantize "${job[@]}" out.gguf Q4_1 && break
        quantize --resume "${job[@]}" out.gguf Q4_1
        cmp whole.gguf out.gguf
    done
    [ "$at" -gt 100 ]
}
