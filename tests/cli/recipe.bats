#!/usr/bin/env bats
# Which type each tensor gets.
load helpers

@test "presets choose llama-quantize's types" {
    while read -r model options; do
        # shellcheck disable=SC2086 # a list of words
        sample-model $options --sparse --imatrix "$model.imatrix" "$model.gguf"
    done <"$ROOT/tests/golden/mix-models.txt"
    while read -r model preset use expected; do
        flags=()
        [ "$use" = plain ] || flags=(--imatrix "$model.imatrix")
        sum=$(quantize --dry-run "${flags[@]}" "$model.gguf" "$preset" 2>/dev/null |
            awk '$1 ~ /weight$/ { print $1, $4 }' | cksum)
        same "$model $preset $use ${sum% *}" "$model $preset $use $expected"
    done <"$ROOT/tests/golden/mixes.txt"
}

@test "a rule changes its own tensors and no other" {
    sample-model --sparse --layers 16 in.gguf
    changes=$(diff <(types in.gguf Q4_K_M) <(types --tensor-type 'blk\.0\.attn_v=q2_k' in.gguf Q4_K_M) | grep '^>')
    same "$changes" "> blk.0.attn_v.weight Q2_K"
}

@test "a rule wins over every preset; options and earlier rules win over it" {
    for preset in "--pure Q4_0" BF16 COPY; do
        # shellcheck disable=SC2086 # one or two words
        same "$(type_of blk.1.attn_q.weight --tensor-type 'BLK\D1.attn_q=Q5_K' in.gguf $preset)" Q5_K
    done
    same "$(type_of blk.1.attn_q.weight --tensor-type attn_q=q5_0 --tensor-type attn=q8_0 in.gguf Q4_0)" Q5_0
    same "$(type_of output.weight --tensor-type output=q5_0 --output-tensor-type f16 in.gguf Q4_0)" F16
    same "$(type_of output.weight --leave-output-tensor in.gguf Q4_0)" BF16
}

@test "routers and norms change only for a rule aimed at them" {
    sample-model --sparse --experts 4 in.gguf
    same "$(type_of blk.0.ffn_gate_inp.weight --tensor-type ffn_gate=q8_0 in.gguf Q4_0)" F32
    same "$(type_of blk.0.attn_norm.weight --tensor-type attn=q8_0 in.gguf Q4_0)" F32
    same "$(type_of blk.0.ffn_gate_inp.weight --tensor-type ffn_gate_inp=q8_0 in.gguf Q4_0)" Q8_0
}

@test "what has no effect is a warning, and an error under --strict" {
    sample-model --tied tied.gguf
    says "the rule 'nothing=q8_0' has no effect" quantize --tensor-type nothing=q8_0 in.gguf Q4_0
    says "--leave-output-tensor has no effect" quantize --dry-run --leave-output-tensor tied.gguf Q4_0
    says "--imatrix has no effect" quantize --dry-run --imatrix imatrix.gguf in.gguf F16
    says "holds no rule" quantize --dry-run --tensor-type-file /dev/null in.gguf Q4_0
    fails 1 "has no effect" quantize --strict --tensor-type nothing=q8_0 in.gguf out.gguf Q4_0
    files_are ggml-model-Q4_0.gguf tied.gguf
}

@test "a rule file may have a byte order mark, CRLF, comments, blank lines and spaces" {
    printf '\xef\xbb\xbfattn_q=q8_0\r\n\r\n# keys\r\n  attn_k = Q5_0\tffn_up=f16 # too\r\n' >rules.txt
    same "$(types --tensor-type-file rules.txt in.gguf Q4_0)" \
        "$(types --tensor-type attn_q=q8_0 --tensor-type attn_k=q5_0 --tensor-type ffn_up=f16 in.gguf Q4_0)"
    printf 'attn_q=q8_0\nattn_k\n' >rules.txt
    fails 2 "rules.txt, line 2" quantize --tensor-type-file rules.txt in.gguf Q4_0
    printf 'a\0t\0' >rules.txt
    fails 1 "UTF-8" quantize --tensor-type-file rules.txt in.gguf Q4_0
}

@test "rows that fit no block fall back, visibly" {
    sample-model --width 96 --ff 100 odd.gguf
    says "fallback from Q4_K" quantize --dry-run --pure odd.gguf Q4_K_M
    same "$(type_of blk.0.ffn_up.weight --pure odd.gguf Q4_K_M)" Q5_0
    same "$(type_of blk.0.ffn_down.weight odd.gguf Q8_0)" F16
    fails 1 "rows do not fit" quantize --strict odd.gguf Q4_K_M
}

@test "other architectures get cautious rules" {
    sample-model --bare --arch flux --tensor double_blocks.0.img_mlp.0.weight=256x64 --tensor img_in.weight=256x64 \
        --tensor patch.weight=32x2x2x2x4 --tensor down.weight=32x3x3x8 --tensor odd.weight=40x8 \
        --tensor modulation=256x6 flux.gguf
    same "$(types flux.gguf Q4_K_M | grep -v BF16)" "double_blocks.0.img_mlp.0.weight Q4_K"
    quantize --json flux.gguf out.gguf Q4_K_M 2>/dev/null |
        jq -e '.outputs[0].tensors[] | select(.name == "patch.weight").shape == [32, 2, 2, 2, 4]'
}

@test "a quantized tensor changes type only with --allow-requantize" {
    quantize in.gguf q8.gguf Q8_0
    fails 1 "--allow-requantize" quantize q8.gguf out.gguf Q4_0
    quantize --allow-requantize q8.gguf out.gguf Q4_0
    quantize q8.gguf again.gguf Q8_0
    quantize q8.gguf copy.gguf COPY
    cmp q8.gguf again.gguf
    cmp q8.gguf copy.gguf
}

@test "the publishers' presets are the plain ones with Q8_0 ends" {
    ends=(--token-embedding-type q8_0 --output-tensor-type q8_0)
    for pair in Q2_K_L:Q2_K Q3_K_XL:Q3_K_L Q4_K_L:Q4_K_M Q5_K_L:Q5_K_M Q6_K_L:Q6_K; do
        quantize in.gguf "${pair%:*}"
        quantize "${ends[@]}" in.gguf "${pair#*:}"
        cmp "ggml-model-${pair%:*}.gguf" "ggml-model-${pair#*:}.gguf"
    done
}
