#!/usr/bin/env bats
# lora-merge. tests/interop compares every PEFT feature with PEFT itself.
load helpers

setup() {
    mkdir "$BATS_TEST_TMPDIR/work"
    cd "$BATS_TEST_TMPDIR/work" || return
    sample-model --lora lora.gguf --imatrix imatrix.gguf in.gguf
    cp -r "$ROOT/tests/golden/folder" tiny
}

# adapter TENSOR...: a GGUF adapter for in.gguf.
adapter() { sample-model --bare --type F32 --set adapter.type=lora "${@/#/--tensor=}" other.gguf; }

option_refused() {
    jq "$2" "$ROOT/tests/golden/folder/adapter/adapter_config.json" >tiny/adapter/adapter_config.json
    fails 1 "$1" lora-merge -m tiny --lora tiny/adapter -o out.gguf
}

@test "a PEFT folder gives PEFT's merged weights" {
    cp tiny/*.json tiny/merged
    lora-merge -m tiny --lora tiny/adapter --type F32 -o out.gguf
    gguf-inspect diff --max-error 1e-6 tiny/merged out.gguf
    fails 3 "above --max-error" gguf-inspect diff --max-error 0.1 tiny/merged tiny
}

@test "command lines written for llama-export-lora work" {
    lora-merge -m in.gguf --lora lora.gguf
    says "runtime are ignored" lora-merge --model in.gguf --lora-scaled lora.gguf:1 -t 2 -ngl 99 --no-mmap -o b.gguf
    cmp ggml-lora-merged-f16.gguf b.gguf
    lora-merge -m in.gguf --lora lora.gguf,lora.gguf --type F32 -o twice.gguf
    lora-merge -m in.gguf --lora-scaled lora.gguf:3,lora.gguf:-1 --type F32 -o net.gguf
    gguf-inspect diff --max-error 1e-6 twice.gguf net.gguf
    fails 2 "ADAPTER:SCALE" lora-merge -m in.gguf --lora-scaled lora.gguf
}

@test "a float base keeps its type, and untouched tensors are copied" {
    adapter blk.1.attn_k.weight.lora_a=256x3 blk.1.attn_k.weight.lora_b=3x64
    lora-merge -m in.gguf --lora other.gguf -o out.gguf
    gguf-inspect diff --json in.gguf out.gguf | jq -e '.tensors | map([.name, .b.type]) == [["blk.1.attn_k.weight", "BF16"]]'
}

@test "on a quantized base a light change survives by default, and the report shows when it does not" {
    quantize in.gguf q.gguf Q4_0
    survived() { lora-merge --force --json -m q.gguf --lora-scaled lora.gguf:0.02 -o out.gguf "$@" | jq -c '.outputs[0].tensors[] | select(.name == "blk.0.ffn_up.weight") | [.type, (.change.survived * 10 | round)]'; }
    same "$(survived)" '["F16",10]'
    same "$(survived --type Q4_0)" '["Q4_0",0]'
    says "% of the change survived" lora-merge --force -m q.gguf --lora lora.gguf -o out.gguf
}

@test "merging straight to a quant rounds once, on any threads, instruction set or shards" {
    lora-merge -m in.gguf --lora lora.gguf --type F32 -o exact.gguf
    quantize --imatrix imatrix.gguf exact.gguf two.gguf Q4_K_M
    gguf-split --split-max-tensors 5 in.gguf part
    GGUFKIT_ISA=portable lora-merge -t 1 -m part-*.gguf --lora lora.gguf --imatrix imatrix.gguf --type Q4_K_M -o one.gguf
    quantize -t 64 --lora lora.gguf --imatrix imatrix.gguf in.gguf 'm-{type}.gguf' Q4_K_M,F32
    cmp one.gguf two.gguf
    cmp m-Q4_K_M.gguf two.gguf
    cmp m-F32.gguf exact.gguf
}

@test "a quantized adapter is read" {
    sample-model --bare --type Q8_0 --set adapter.type=lora --tensor output.weight.lora_a=256x32 --tensor output.weight.lora_b=32x288 q.gguf
    adapter output.weight.lora_a=256x32 output.weight.lora_b=32x288
    lora-merge -m in.gguf --lora q.gguf --type F32 -o a.gguf
    lora-merge -m in.gguf --lora other.gguf --type F32 -o b.gguf
    gguf-inspect diff --max-error 0.002 a.gguf b.gguf
}

@test "every tensor of an adapter is applied, or it is named and nothing is written" {
    refused() { fails 1 "$1" lora-merge -m in.gguf --lora other.gguf -o out.gguf && [ ! -e out.gguf ]; }
    adapter blk.7.attn_k.weight.lora_a=256x3 blk.7.attn_k.weight.lora_b=3x64
    refused "the model has no tensor blk.7.attn_k.weight"
    adapter blk.1.attn_k.weight.lora_b=3x64
    refused "blk.1.attn_k.weight.lora_b: only one of its two factors"
    adapter blk.1.attn_k.weight.lora_a=256x3 blk.1.attn_k.weight.lora_b=3x256
    refused "do not fit a tensor of the shape 256x64"
    adapter blk.1.attn_k.weight.lora_a=256x3 blk.1.attn_k.weight.lora_b=3x64
    gguf-edit other.gguf --set 'adapter.alora.invocation_tokens=u32[]:[5]'
    refused "invocation string"
    gguf-edit other.gguf --delete adapter.alora.invocation_tokens --set general.architecture=gpt2
    refused "architecture 'gpt2'"
    gguf-edit other.gguf --set general.architecture=llama
    poke other.gguf -4 '\0\0\xc0\x7f'
    refused "holds NaN"
    fails 1 "not a LoRA adapter" lora-merge -m in.gguf --lora in.gguf
    fails 1 "same file as the input" lora-merge --force -m in.gguf --lora lora.gguf -o lora.gguf
}

@test "PEFT methods and options that are not followed are refused" {
    option_refused "method 'IA3'" '.peft_type = "IA3"'
    option_refused "option layer_replication" '.layer_replication = [[0, 1]]'
    option_refused "option use_something_new" '.use_something_new = true'
    option_refused "'pissa' changed the base model" '.init_lora_weights = "pissa"'
    option_refused "invocation string" '.alora_invocation_tokens = [1]'
    option_refused "use_dora do not agree" '.use_dora = false'
}

@test "gguf-convert refuses an adapter that GGUF cannot state, or whose base is unknown" {
    fails 1 "merge it with lora-merge instead" gguf-convert tiny/adapter --base tiny
    fails 1 "name it with --base" gguf-convert tiny/adapter
}
