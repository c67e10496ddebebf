#!/bin/sh
# Prints a tool's man page or completion script.
# usage: describe-tool.sh man|bash|zsh BIN_FOLDER TOOL VERSION
set -eu
commands=show words=
case $3 in
gguf-inspect) commands='show verify diff hash' words=$commands ;;
quantize | gguf-convert | lora-merge)
    words=$("$2/quantize" --help | sed -n '/^types/,/^$/p' | tail -n +2 | grep -o '[A-Za-z][A-Za-z0-9_]*' | xargs)
    ;;
esac
# With --help, a tool that has no commands ignores the operand.
help=$(for command in $commands; do "$2/$3" "$command" --help; done)
printf '%s\n' "$help" | awk -v form="$1" -v tool="$3" -v version="$4" -v words="$words" -f "$(dirname "$0")/from-help.awk"
