#!/usr/bin/env bats
# gguf-imatrix and gguf-eval.
load helpers

TEXT=(-f "$ROOT/LICENSE" -c 32)

perplexity() { gguf-eval -m "$ROOT/tests/golden/folder" -c 16 --json -f "$@" | jq -c '[.chunks, .models[0].perplexity]'; }
statistics() { gguf-imatrix --in-file "$1" --show-statistics --json; }

@test "the example trains its network" {
    "$BUILD/examples/train" graph.dot >log
    awk '/^step +1:/ { first = $4 } END { exit !(first > 0.6 && $4 < 0.02) }' log
    grep -q 'label="points\\ninput' graph.dot
}

@test "an imatrix covers every matrix and the output layer, tied or not, and quantize takes it" {
    gguf-imatrix -m in.gguf "${TEXT[@]}" --chunks 3 -o made.gguf
    same "$(statistics made.gguf | jq -c '[.chunks, .tensors[-1].name, ([.tensors[].tokens[]] | unique)]')" '[3,"output.weight",[96]]'
    quantize --strict --imatrix made.gguf in.gguf out.gguf IQ2_M
    sample-model --tied tied.gguf
    gguf-imatrix --force -m tied.gguf "${TEXT[@]}" --chunks 1 -o made.gguf
    same "$(statistics made.gguf | jq -r '.tensors[-1].name')" token_embd.weight
}

@test "a model that is wide enough for integers gives nearly the figures of --f32, with any number of threads" {
    sample-model --width 576 --heads 9 --kv-heads 3 --ff 1120 --layers 2 wide.gguf
    quantize -q wide.gguf quant.gguf Q8_0
    divergence() { gguf-eval -q --json -m quant.gguf --reference wide.gguf "${TEXT[@]}" --chunks 9 "$@" | jq '.models[0].kld.mean'; }
    same "$(divergence -t 1)" "$(divergence -t 3)"
    { divergence && divergence --f32; } | jq -se '.[0] / .[1] - 1 | fabs < 0.02'

    gguf-imatrix -m wide.gguf "${TEXT[@]}" --chunks 9 -o rounded.gguf
    gguf-imatrix -m wide.gguf "${TEXT[@]}" --chunks 9 -o exact.gguf --f32
    gguf-inspect diff --json exact.gguf rounded.gguf --max-error 1%
}

@test "only the perplexity of coarse weights is multiplied in bytes, which hardly moves it" {
    sample-model --width 576 --heads 9 --kv-heads 3 --ff 1120 --layers 2 wide.gguf
    quantize -q wide.gguf '{type}.gguf' Q4_0,Q8_0
    measured() { gguf-eval -q --json "${TEXT[@]}" --chunks 9 -m "$@" | jq '.models[0].perplexity.mean'; }
    { measured Q4_0.gguf && measured Q4_0.gguf --f32; } | jq -se '.[0] / .[1] - 1 | fabs < 0.005'
    same "$(measured Q4_0.gguf -t 1)" "$(measured Q4_0.gguf -t 3)"
    same "$(measured Q4_0.gguf --f32)" "$(measured Q4_0.gguf --f32 --reference wide.gguf)"
    same "$(measured Q8_0.gguf)" "$(measured Q8_0.gguf --reference wide.gguf)"
    same "$(measured Q4_0.gguf --kl-divergence-base base.kld)" "$(measured Q4_0.gguf --reference wide.gguf)"
    gguf-eval -q --json "${TEXT[@]}" --chunks 2 -m Q4_0.gguf --reference Q4_0.gguf | jq -e '.models[0].kld.mean == 0'
}

@test "each of many models gets the figures that it gets alone" {
    quantize -q in.gguf '{type}.gguf' Q4_0,Q5_0,Q8_0
    figures() { gguf-eval -q --json --reference in.gguf "${TEXT[@]}" --chunks 3 -m "$@" | jq -c '.models[] | [.kld, .perplexity]'; }
    local models=()
    for _ in {1..6}; do models+=(Q4_0.gguf Q5_0.gguf Q8_0.gguf); done
    same "$(figures "${models[@]}")" "$(for model in "${models[@]}"; do figures "$model"; done)"
}

@test "experts count their own tokens, and unused ones are named" {
    sample-model --experts 40 --ff 32 --layers 1 experts.gguf
    says "never reached some experts" gguf-imatrix -m experts.gguf -f "$ROOT/LICENSE" -c 8 --chunks 1 -o made.gguf
    same "$(statistics made.gguf | jq -c '.tensors[] | select(.name == "blk.0.ffn_up_exps.weight") | .tokens | [length, add]')" '[40,16]'
    says "/40" gguf-imatrix --in-file made.gguf --show-statistics
}

@test "parts combine to the whole, through either form" {
    gguf-imatrix -m in.gguf "${TEXT[@]}" --chunks 5 --save-frequency 2 -o whole.gguf
    files_are whole.gguf whole.gguf.at_2 whole.gguf.at_4
    gguf-imatrix -m in.gguf "${TEXT[@]}" --chunk 2 --chunks 3 --output-format dat -o rest.dat
    gguf-imatrix --in-file whole.gguf.at_2,rest.dat -o joined.gguf
    gguf-imatrix -m in.gguf "${TEXT[@]}" --chunk 4 --chunks 1 --in-file whole.gguf.at_4 -o continued.gguf
    for other in joined continued; do
        { statistics whole.gguf && statistics $other.gguf; } |
            jq -se '.[1].chunks == 5 and ([.[].tensors] | transpose | all(.[0].mean_square / .[1].mean_square - 1 | fabs < 1e-5))'
    done
    sample-model --width 64 --imatrix other.gguf small.gguf
    fails 1 "different models" gguf-imatrix --in-file whole.gguf,other.gguf -o joined.gguf
    fails 1 "another model" gguf-imatrix -m in.gguf "${TEXT[@]}" --in-file other.gguf -o joined.gguf
}

@test "an interrupted run leaves a usable snapshot" {
    yes "some text to calibrate on" | head -c 3000000 >long.txt
    gguf-imatrix -m in.gguf -f long.txt -c 32 -ofreq 1 -o made.gguf 2>log &
    until [ -e made.gguf ] || ! kill -0 $!; do sleep 0.02; done
    kill -TERM $!
    wait $! || same $? 143
    grep -q "made.gguf holds the first" log
    quantize --imatrix made.gguf in.gguf out.gguf IQ4_XS
    files_are log long.txt made.gguf out.gguf
}

# The letter z, whose embedding is damaged here, first appears after 3000 tokens.
@test "the first snapshot comes after 2048 tokens" {
    sample-model --type F32 --width 64 damaged.gguf
    data=$(gguf-inspect --json damaged.gguf | jq '[.models[0].tensors[].bytes] | add') # the embedding comes first
    poke damaged.gguf $(((3 + 0x7a) * 64 * 4 - data)) '\x00\x00\xc0\x7f'
    { printf 'a%.0s' {1..3000} && printf 'z%.0s' {1..3000}; } >text.txt
    fails 1 "made.gguf holds the first 64 chunks" gguf-imatrix -m damaged.gguf -f text.txt -c 32 -o made.gguf
}

@test "text is the same as gzip, CRLF, JSON Lines or a pipe" {
    printf 'The first document,\nof two lines.\n\nThe second one is "quoted" and a little longer than that.\n' >plain.txt
    gzip -k plain.txt
    { printf '\xef\xbb\xbf' && sed 's/$/\r/' plain.txt; } >windows.txt
    jq -Rsc 'rtrimstr("\n") | split("\n\n")[] | {id: 1, text: .}' plain.txt | sed 's/$/ \r\n/' | gzip >lines.gz
    for file in plain.txt.gz windows.txt lines.gz; do
        same "$(perplexity $file)" "$(perplexity plain.txt)"
    done
    same "$(perplexity <(cat plain.txt))" "$(perplexity plain.txt)"
}

@test "bad text is named" {
    echo short >short.txt
    fails 1 "too little text" gguf-imatrix -m in.gguf -f short.txt -o made.gguf
    printf 'fine\ncaf\xe9\n' >latin.txt
    fails 1 "latin.txt, line 2: is not UTF-8" gguf-eval -m in.gguf -f latin.txt
    printf '{"text": "a"}\n\n{"body": "b"}\n' >lines.jsonl
    fails 1 'line 3: has no "text"' gguf-eval -m in.gguf -f lines.jsonl
    fails 1 "not plain text" gguf-eval -m in.gguf -f in.gguf
    gzip <"$ROOT/LICENSE" | head -c 300 >cut.gz
    fails 1 "truncated" gguf-eval -m in.gguf -f cut.gz
}

@test "models that cannot be run are named before the work" {
    sample-model --arch mamba other.gguf
    fails 1 "architecture 'mamba' cannot be run" gguf-imatrix -m other.gguf "${TEXT[@]}" -o made.gguf
    gguf-convert "$ROOT/tests/golden/folder" --outfile small.gguf
    fails 1 "the vocabularies differ" gguf-eval -m small.gguf --reference in.gguf "${TEXT[@]}"
    gguf-edit --force small.gguf --set tokenizer.ggml.pre=unheard-of
    fails 1 "pre-tokenizer, 'unheard-of', is not known" gguf-eval -m small.gguf "${TEXT[@]}"
    sample-model --tensor blk.0.extra.weight=32x32 extra.gguf
    fails 1 "tensor blk.0.extra.weight has no place" gguf-eval -m extra.gguf "${TEXT[@]}"
    gguf-edit --force in.gguf --set llama.attention.head_count=7
    fails 1 "does not divide into 7 heads" gguf-eval -m in.gguf "${TEXT[@]}"
    files_are extra.gguf other.gguf small.gguf
}

@test "an activation that is not finite names its chunk and tensor" {
    poke in.gguf -2 '\xc0\x7f'
    fails 1 "in chunk 1 an activation is not finite after tensor output.weight" gguf-eval -m in.gguf "${TEXT[@]}"
    sample-model in.gguf
    quantize in.gguf sorted.gguf COPY
    poke sorted.gguf -2 '\xc0\x7f'
    fails 1 "in chunk 3 an activation is not finite after tensor blk.1.ffn_up.weight" gguf-imatrix -m sorted.gguf "${TEXT[@]}" --chunk 2 -o made.gguf
    files_are sorted.gguf
}

@test "several models give a table, a page and a gate" {
    quantize in.gguf '<b>{type}.gguf' Q8_0,Q2_K
    gguf-eval -m in.gguf ./*Q*.gguf --reference in.gguf "${TEXT[@]}" --chunks 4 --json --html page.html >report.json
    jq -e '[.models[].kld.mean] | .[0] == 0 and .[1] > 10 * .[2] and .[2] > 0' report.json
    jq -e '.models[0] | .same_top.mean == 1 and .perplexity_ratio.mean == 1' report.json
    same "$(grep -c '<circle' page.html) $(grep -c '<b>' page.html) $(grep -c '&#60;b&#62;Q2_K' page.html)" "3 0 2"
    limit=$(jq '.models[2].kld.mean * 2' report.json)
    says "mean KLD" gguf-eval -m ./*Q8_0.gguf --reference in.gguf "${TEXT[@]}" --chunks 4 --max-kld "$limit"
    fails 3 "Q2_K.gguf: the mean KLD" gguf-eval -m ./*Q*.gguf --reference in.gguf "${TEXT[@]}" --chunks 4 --max-kld "$limit"
    fails 3 "perplexity ratio" gguf-eval -m in.gguf --reference in.gguf "${TEXT[@]}" --chunks 1 --max-ppl-ratio 0.9
    fails 2 "need --reference" gguf-eval -m in.gguf "${TEXT[@]}" --max-kld 1
}

@test "llama.cpp's command lines work" {
    says "Final estimate: PPL = " gguf-imatrix --force -m in.gguf "${TEXT[@]}" -ngl 99 -fa --chunks 2 -b 512 --process-output -ofreq 10
    says "runtime are ignored" gguf-eval -m in.gguf "${TEXT[@]}" -fa on --chunks 2 --no-mmap --kl-divergence-base base.kld
    says "Same top p: 100.000" gguf-eval -m in.gguf -f "$ROOT/LICENSE" --chunks -1 --kl-divergence-base base.kld --kl-divergence
    fails 2 "unknown option --hellaswag" gguf-eval -m in.gguf "${TEXT[@]}" --hellaswag
    truncate -s -1 base.kld
    fails 1 "ends early" gguf-eval -m in.gguf --kl-divergence-base base.kld --kl-divergence
}

@test "only an earlier result is replaced" {
    cp in.gguf other.gguf
    cp "$ROOT/LICENSE" text.txt
    fails 1 "use --force" gguf-imatrix -m in.gguf "${TEXT[@]}" -o other.gguf
    fails 1 "use --force" gguf-eval -m in.gguf "${TEXT[@]}" --kl-divergence-base other.gguf
    fails 1 "use --force" gguf-eval -m in.gguf "${TEXT[@]}" --html other.gguf
    fails 1 "is an input" gguf-imatrix -m in.gguf -f text.txt -c 32 -o text.txt --force
    fails 1 "--no-clobber" gguf-imatrix -m in.gguf "${TEXT[@]}" --no-clobber
    cmp in.gguf other.gguf
}

@test "memory holds a layer, not the model or the text" {
    skip_if_sanitized
    sample-model --layers 64 --width 512 --ff 1024 deep.gguf
    yes "some text to calibrate on" | head -c 100000000 >long.txt
    needs_under 40 gguf-imatrix -o made.gguf -t 2 -m deep.gguf -f long.txt -c 64 --chunks 2
    needs_under 40 gguf-eval -t 2 -m deep.gguf --reference deep.gguf -f long.txt -c 64 --chunks 2
}
