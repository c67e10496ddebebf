#!/usr/bin/env bats
# gguf-inspect.
load helpers

@test "show gives the type mix, the metadata and the tensors" {
    quantize --pure in.gguf out.gguf Q4_K_M
    says "file type     Q4_K_M" gguf-inspect out.gguf
    says 'str[288]     ["t0", "t1", "t2", "<0x00>", "<0x01>", "<0x02>", ...]' gguf-inspect show out.gguf
    gguf-inspect --json show out.gguf | jq .models[0] >report.json
    # 2 layers of 256 * (256 + 64 + 64 + 256 + 3 * 512), and two tables of 256 * 288
    jq -e '.types == {F32: {tensors: 5, weights: 1280, bytes: 5120}, Q4_K: {tensors: 16, weights: 1261568, bytes: 709632}}' report.json
    jq -e '.metadata["llama.attention.layer_norm_rms_epsilon"] == {type: "f32", value: 1e-5}' report.json
    jq -e '.tensors[0] == {name: "output.weight", shape: [256, 288], type: "Q4_K", bytes: 41472}' report.json
    same "$(gguf-inspect --key llama.block_count out.gguf)" 2
    fails 1 "has no key nothing" gguf-inspect --key nothing out.gguf
}

@test "show escapes what a file says" {
    sample-model --bare --set $'general.name=\e[2J\xc2\x9b' --set $'\e]0;\xff=x' odd.gguf
    says '\x1b[2J\u009b' gguf-inspect odd.gguf
    same "$({ gguf-inspect odd.gguf && gguf-inspect --json odd.gguf; } | LC_ALL=C grep -c $'[\e\xff\x9b]')" 0
}

@test "verify names each bad tensor, and goes on to the next model" {
    quantize in.gguf bad.gguf Q8_0
    poke bad.gguf -34 '\0\x7c'
    poke in.gguf -2 '\xc0\x7f'
    head -c 9000 imatrix.gguf >cut.gguf
    says "imatrix.gguf: ok" gguf-inspect verify imatrix.gguf
    fails 1 "tensor blk.1.ffn_up.weight: row 511, column 224 has a scale that is not finite" gguf-inspect verify bad.gguf
    run -1 gguf-inspect verify --json in.gguf cut.gguf imatrix.gguf
    jq -e '.models | map(.ok) == [false, false, true] and (.[0].problems[0] | test("output.weight: row 287"))
        and (.[1].problems[0] | test("truncated"))' <<<"$output"
}

@test "verify knows what llama.cpp refuses" {
    echo "more" >>in.gguf
    fails 1 "its padded tensors end at" gguf-inspect verify in.gguf
    sample-model --bare --tensor a=2x2x2x2x2 wide.gguf
    says "over four dimensions: a" gguf-inspect verify wide.gguf
    fails 1 "over four dimensions" gguf-inspect verify --strict wide.gguf
}

@test "diff gives each tensor's error, and --max-error is a gate" {
    measured=$(quantize --measure --json in.gguf q.gguf Q4_0 | jq '.outputs[0].tensors[0].error.rms')
    gguf-inspect diff --json in.gguf q.gguf >report.json
    jq -e --argjson measured "$measured" '.tensors | length == 16 and
        (.[] | select(.name == "output.weight") | .b.type == "Q6_K" and (.error.rms / $measured - 1 | fabs) < 1e-6)' report.json
    jq -e '.metadata | map(.key) == ["general.quantization_version", "general.file_type"]' report.json
    gguf-inspect diff --max-error 12% in.gguf q.gguf
    fails 3 "above --max-error 0.05" gguf-inspect diff --max-error 0.05 in.gguf q.gguf
    gguf-inspect diff --max-error 0 in.gguf in.gguf
}

@test "diff measures a known change, and a NaN or a missing tensor fails any gate" {
    sample-model --sparse --bare --type F32 --tensor t=4x4 a.gguf
    poke a.gguf -4 '\0\0\x80\x40' # 4
    cp a.gguf b.gguf
    poke b.gguf -8 '\0\0\x80\x3f' # 1
    gguf-inspect diff --json a.gguf b.gguf | jq -e '.tensors[0].error == {rms: 0.25, relative: 0.25, largest: 1}'
    poke b.gguf -8 '\0\0\xc0\x7f'
    fails 3 "relative error of inf" gguf-inspect diff --max-error 1000 a.gguf b.gguf
    fails 3 "only in B" gguf-inspect diff --max-error 1000 a.gguf in.gguf
}

ones() {
    sample-model --sparse --bare --type F32 --tensor a=5 --tensor b=5 "$1"
    for offset in -64 -32; do poke "$1" $offset '\0\0\x80\x3f\0\0\x80\x3f\0\0\x80\x3f\0\0\x80\x3f\0\0\x80\x3f'; done
}

@test "hash gives llama-gguf-hash's lines" {
    ones m.gguf
    same "$(gguf-inspect hash m.gguf)" "xxh64     7081a5a34fc20dfd  m.gguf:a
xxh64     7081a5a34fc20dfd  m.gguf:b
xxh64     9683054ce82efc97  m.gguf"
    same "$(gguf-inspect hash --uuid m.gguf)" "uuid      78463c47-878d-5746-ad6a-bd382d9cd8b5  m.gguf"
    expected=$(for _ in {1..10}; do printf '\0\0\x80\x3f'; done | sha256sum | cut -d' ' -f1)
    same "$(gguf-inspect hash --sha256 --no-layer --json m.gguf | jq -r '.hashes[].hash')" "$expected"
    says "not their names or any metadata" gguf-inspect hash --help
}

@test "hash covers a whole set" {
    gguf-split --split-max-tensors 5 in.gguf part
    same "$(gguf-inspect hash --all part-* | cut -d' ' -f1-7 | cut -c1-26)" "$(gguf-inspect hash --all in.gguf | cut -c1-26)"
    same "$(gguf-inspect hash --single-file --no-layer part-* | wc -l)" 5
}

@test "hash --check has llama-gguf-hash's exit codes, and reads manifests as people save them" {
    ones "my model.gguf"
    gguf-inspect hash --all --uuid "my model.gguf" >manifest
    says "manifest  manifest  sha256  sha1  xxh64  uuid" gguf-inspect hash -c manifest "my model.gguf"
    { printf '\xef\xbb\xbf' && sed -E 's/^\S+ +\S+/ \U&/; s/$/ \r\n/' manifest; } >windows
    says "Success" gguf-inspect hash --check windows --uuid --xxh64 "my model.gguf"
    fails 3 "Manifest Missing Entry" gguf-inspect hash --check manifest in.gguf
    fails 4 "known algorithm" gguf-inspect hash --check /dev/null in.gguf
    fails 5 "cannot open" gguf-inspect hash --check nowhere in.gguf
    poke "my model.gguf" -64 '\1'
    fails 1 "my model.gguf:a  -  Mismatch" gguf-inspect hash --check manifest "my model.gguf"
}
