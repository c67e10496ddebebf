#!/bin/sh
# Quantizes $MODEL, or a sample made on the spot, to Q4_K_M. usage: demo.sh BUILD_FOLDER
set -eu
build=$1
mkdir -p "$build/demo"

if [ -z "${MODEL:-}" ]; then
    MODEL=$build/demo/sample-BF16.gguf
    echo "Making a sample model with random weights: $MODEL"
    "$build/tests/support/sample-model" --width 1024 --ff 2816 --vocab 16000 "$MODEL"
fi
set -x
"$build/bin/quantize" --force --measure "$MODEL" "$build/demo/model-Q4_K_M.gguf" Q4_K_M
