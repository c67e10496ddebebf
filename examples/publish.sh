#!/bin/sh
# Turns a Hugging Face folder and a PEFT adapter into checked, sharded quants with a manifest.
# usage: publish.sh MODEL_FOLDER ADAPTER CALIBRATION_TEXT HELD_OUT_TEXT OUT_FOLDER
set -eu
model=$1 adapter=$2 calibration=$3 held_out=$4 out=$5
type=${TYPE:-Q4_K_M} max_kld=${MAX_KLD:-0.1} shard_size=${SHARD_SIZE:-48G}

mkdir -p "$out"
work=$(mktemp -d "$out/work.XXXXXX")
trap 'rm -rf "$work"' EXIT

# One `quantize --lora` could do these three steps, but the gate needs the merged model as its reference.
gguf-convert "$model" --outfile "$work/base.gguf"
lora-merge -m "$work/base.gguf" --lora "$adapter" -o "$work/tuned.gguf"
quantize --calibrate "$calibration" "$work/tuned.gguf" "$work/quant.gguf" "$type"

# This exits with status 3, and nothing is published, if the quant is too far from the merged model.
gguf-eval -m "$work/quant.gguf" --reference "$work/tuned.gguf" -f "$held_out" --max-kld "$max_kld"

gguf-split --split-max-size "$shard_size" "$work/quant.gguf" "$out/model-$type"
(cd "$out" && sha256sum -- *.gguf >SHA256SUMS)
