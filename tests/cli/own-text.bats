#!/usr/bin/env bats
# Text that the model writes, for quantize, gguf-imatrix and gguf-eval.
load helpers
load fixtures

SELF=(--self-calibrate --chunk-tokens 32 --chunks 8)

tokens() { jq -c .generated_tokens "$@"; }

@test "a preset that needs an imatrix names --self-calibrate, which then makes it" {
    fails 1 --self-calibrate quantize in.gguf out.gguf IQ2_XXS
    says "calibrating on 256 tokens" quantize "${SELF[@]}" in.gguf out.gguf IQ2_XXS
    quantize "${SELF[@]}" in.gguf out.gguf IQ2_XXS
    files_are out.gguf
}

@test "the amount follows the model's width, and a user's text adds to it" {
    sample-model --width 512 wide.gguf
    says "on 8192 tokens" quantize --dry-run --self-calibrate in.gguf Q4_0
    says "on 16384 tokens" quantize --dry-run --self-calibrate wide.gguf Q4_0
    says "on 1024 tokens" quantize --dry-run --self-calibrate --generated-tokens 1000 in.gguf Q4_0
    says "on 1024 tokens" quantize --dry-run --calibrate "$ROOT/LICENSE" --chunks 1 in.gguf Q4_0
    says "on 512 tokens" quantize --dry-run --calibrate "$ROOT/LICENSE" --chunks 1 --generated-tokens 0 in.gguf Q4_0
}

@test "a saved text gives the same weights again, and the same imatrix" {
    quantize "${SELF[@]}" --save-text own.jsonl in.gguf first.gguf Q4_1
    says "on 256 tokens" quantize --calibrate own.jsonl --chunk-tokens 32 in.gguf second.gguf Q4_1
    gguf-inspect diff --max-error 0 first.gguf second.gguf

    gguf-imatrix -m in.gguf -c 32 --chunks 8 -o written.gguf
    gguf-imatrix -m in.gguf -c 32 -f own.jsonl -o read.gguf
    gguf-inspect diff --max-error 0 written.gguf read.gguf
}

@test "an edited row of a saved text counts as its text says" {
    gguf-eval -m in.gguf -c 32 --chunks 1 --save-text own.jsonl
    jq -c --rawfile text "$ROOT/LICENSE" '.text = $text' own.jsonl >edited.jsonl
    jq -c '{text}' edited.jsonl >plain.jsonl
    same "$(gguf-eval -m in.gguf -c 32 -f edited.jsonl)" "$(gguf-eval -m in.gguf -c 32 -f plain.jsonl)"
}

@test "the text does not depend on the threads, the memory or the amount" {
    gguf-eval -m in.gguf -c 300 --chunks 5 --save-text usual.jsonl
    gguf-eval -m in.gguf -c 300 --chunks 3 -t 1 --generation-memory 1 --save-text tight.jsonl
    same "$(tokens tight.jsonl)" "$(tokens usual.jsonl | head -3)"
    iconv -f UTF-8 -t UTF-8 usual.jsonl >/dev/null
}

@test "evaluation never gets calibration's sequences" {
    gguf-eval -m in.gguf -c 64 --chunks 20 --save-text judged.jsonl
    gguf-imatrix -m in.gguf -c 64 --chunks 20 --save-text learnt.jsonl -o out.gguf
    same "$(tokens judged.jsonl learnt.jsonl | sort -u | wc -l)" 40
}

@test "without a text, the reference writes it, and a file of logits can be made again" {
    quantize in.gguf small.gguf Q4_0
    says "in.gguf will write 64 tokens" gguf-eval -m small.gguf --reference in.gguf -c 32 --chunks 2
    gguf-eval -m in.gguf -c 32 --chunks 2 --kl-divergence-base base.kld
    gguf-eval -m in.gguf -c 32 --chunks 2 --kl-divergence-base base.kld
    fails 1 --force gguf-eval -m small.gguf -c 32 --chunks 2 --kl-divergence-base base.kld
}

@test "models are not compared on the text of one of them without a warning" {
    quantize in.gguf small.gguf Q4_0
    job=(--strict -c 32 --chunks 2 -m small.gguf in.gguf)
    fails 1 "small.gguf writes the text" gguf-eval "${job[@]}"
    gguf-eval "${job[@]}" --reference in.gguf
    gguf-eval "${job[@]}" -f "$ROOT/LICENSE"
}

@test "messages name the option that was given, and the limit of a chunk" {
    fails 2 "--self-calibrate needs a TYPE" quantize "${SELF[@]}" --imatrix imatrix.gguf in.gguf out.gguf Q4_0
    fails 2 "with --self-calibrate," quantize "${SELF[@]}" --analyse-only in.gguf out.gguf Q4_0
    says "--self-calibrate has no effect" quantize "${SELF[@]}" --dry-run in.gguf F16
    fails 2 "a chunk must have" quantize --self-calibrate --chunk-tokens 99999999999 in.gguf out.gguf Q4_0
    fails 2 "a chunk must have" gguf-eval -m in.gguf -c 99999999999
}

@test "a saved text replaces only itself" {
    gguf-eval -m in.gguf -c 32 --chunks 2 --save-text own.jsonl
    gguf-eval -m in.gguf -c 32 --chunks 2 --save-text own.jsonl
    cp own.jsonl before
    sample-model --seed 2 other.gguf
    fails 1 --force gguf-eval -m other.gguf -c 32 --chunks 2 --save-text own.jsonl
    fails 1 --force quantize "${SELF[@]}" --save-text own.jsonl in.gguf out.gguf Q4_0
    cmp before own.jsonl
    fails 1 in.gguf quantize "${SELF[@]}" --force --save-text in.gguf in.gguf out.gguf Q4_0
    fails 2 "same file" quantize "${SELF[@]}" --save-text out.gguf in.gguf out.gguf Q4_0
    fails 2 "same file" gguf-imatrix -m in.gguf --save-text out.gguf -o out.gguf
    fails 2 "in place of -f" gguf-eval -m in.gguf -f "$ROOT/LICENSE" --save-text new.jsonl
}

@test "chats follow the model's template, with its tools and its reasoning" {
    local template='{% if tools %}<tools>{{ tools | tojson | length }} description</tools>{% endif %}'
    template+='{% for m in messages %}<{{ m.role }}>{{ m.content }}</turn>{% endfor %}'
    template+='{% if add_generation_prompt %}<bot>{% if enable_thinking %}<think>{% endif %}{% endif %}'
    gguf-edit -q in.gguf --set "tokenizer.chat_template=str:$template"
    gguf-eval -m in.gguf -c 160 --chunks 130 --save-text own.jsonl
    jq -r .text own.jsonl >text
    grep -aq '<user>Explain' text
    grep -aq '</turn><bot><think>' text
    grep -aq '</tools><user>What.*Lisbon.*tomorrow?</turn><bot>' text
}

@test "generating stays within its memory when the weights do not fit" {
    skip_if_sanitized
    sample-model --layers 24 --width 1024 --ff 2048 large.gguf
    needs_under 100 gguf-eval -m large.gguf -c 4 --chunks 4 --generation-memory 40M
}

@test "an interrupted generation goes on from its last wave" {
    job=(-q -t 1 "${SELF[@]}" --generation-memory 1 in.gguf)
    quantize "${job[@]}" whole.gguf Q4_1
    faulty FAULT_AT=20 FAULT=signal:9 quantize "${job[@]}" out.gguf Q4_1 || true
    [ "$(od -An -tu8 -N8 out.gguf.ggufkit-work/text-*.unfinished)" -gt 0 ]
    quantize "${job[@]}" out.gguf Q4_1
    cmp whole.gguf out.gguf
    files_are out.gguf whole.gguf
}

@test "a model whose tokens see later ones needs a text" {
    fixture bidirectional
    fails 1 "cannot write text" quantize "${SELF[@]}" bidirectional out.gguf Q4_0
}
