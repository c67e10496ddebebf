#!/bin/sh
# Seeds and runs each fuzz target. usage: run.sh BUILD_FOLDER FUZZ_BUILD_FOLDER SECONDS [TARGET...]
set -eu
build=$1 fuzz=$2 seconds=$3
shift 3
corpus=$fuzz/corpus
mkdir -p "$corpus/gguf" "$corpus/imatrix" "$corpus/checkpoint" "$corpus/tokenizer"

"$build/tests/support/sample-model" --layers 2 --width 8 --ff 8 --vocab 4 --heads 1 --kv-heads 1 "$corpus/gguf/dense"
"$build/tests/support/sample-model" --bare --type Q4_K --tensor blk.0.attn_v.weight=256x2 --set general.alignment=8 \
    --set 'llama.attention.head_count=u32[]:[4, 4]' --set llama.block_count=u32:1 "$corpus/gguf/quantized"
"$build/tests/support/sample-model" --layers 1 --width 32 --ff 32 --experts 2 --heads 1 --kv-heads 1 \
    --imatrix "$corpus/imatrix/new" "$fuzz/unused.gguf"
{ printf '\1\0\0\0\23\0\0\0blk.0.attn_q.weight\1\0\0\0\40\0\0\0%0128d\1\0\0\0\1\0\0\0x' 0; } >"$corpus/imatrix/old"
gzip <"$corpus/imatrix/old" >"$corpus/imatrix/packed"
folder=$(dirname "$0")/../golden/folder
cp "$folder/model.safetensors" "$folder/other/pytorch_model.bin" "$corpus/checkpoint"
cp "$folder/tokenizer.json" "$folder/other/tokenizer.model" "$corpus/tokenizer"

for target in "$@"; do
    "$fuzz/tests/fuzz/$target" -max_total_time="$seconds" -timeout=5 -malloc_limit_mb=512 -verbosity=0 \
        -print_final_stats=1 -artifact_prefix="$fuzz/" "$corpus/$target"
done
