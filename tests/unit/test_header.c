// The GGUF container, against a file spelled out from the specification.
#include "unit.h"

#include "gguf/header.h"

typedef struct {
    char bytes[2048];
    size_t size, header_size;
    size_t version_at, alignment_at, text_length_at, array_count_at, rank_at, type_at, offset_at, second_name_at;
} Sample;

static size_t put(Sample *sample, uint64_t number, size_t size) {
    memcpy(sample->bytes + sample->size, &number, size);
    sample->size += size;
    return sample->size - size;
}

static size_t put_text(Sample *sample, const char *text) {
    const size_t start = put(sample, strlen(text), 8);
    for (; *text; text++)
        put(sample, (uint8_t)*text, 1);
    return start;
}

static void put_key(Sample *sample, const char *key, ValueType type) {
    put_text(sample, key);
    put(sample, type, 4);
}

static void put_keys(Sample *sample) {
    static const size_t sizes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    for (ValueType type = 0; type < VALUE_TYPE_COUNT; type++) {
        if (sizes[type]) {
            put_key(sample, (char[]){(char)('z' - type), 0}, type);
            put(sample, UINT64_MAX - 1, sizes[type]);
        }
    }
    put_key(sample, "general.alignment", VALUE_U32);
    sample->alignment_at = put(sample, 64, 4);
    put_key(sample, "text", VALUE_STRING);
    sample->text_length_at = put_text(sample, "caf\xc3\xa9");
    put_key(sample, "nested", VALUE_ARRAY);
    put(sample, VALUE_ARRAY, 4);
    sample->array_count_at = put(sample, 2, 8);
    put(sample, VALUE_STRING, 4);
    put(sample, 2, 8);
    put_text(sample, "");
    put_text(sample, "two");
    put(sample, VALUE_I16, 4);
    put(sample, 1, 8);
    put(sample, 0xfffd, 2);
}

static Sample make_sample(void) {
    Sample sample = {"GGUF", 4};
    sample.version_at = put(&sample, 3, 4);
    put(&sample, 2, 8);
    put(&sample, 14, 8);
    put_keys(&sample);
    put_text(&sample, "a");
    sample.rank_at = put(&sample, 5, 4);
    for (int axis = 0; axis < 5; axis++)
        put(&sample, axis ? 1 : 32, 8);
    sample.type_at = put(&sample, TYPE_Q8_0, 4);
    put(&sample, 0, 8);
    sample.second_name_at = put_text(&sample, "b") + 8;
    put(&sample, 0, 4);
    put(&sample, TYPE_F32, 4);
    sample.offset_at = put(&sample, 64, 8);
    sample.header_size = sample.size;
    sample.size = round_up(sample.size, 64) + 64 + 4;
    return sample;
}

static bool parse(const void *bytes, size_t size, Header *header) {
    InputFile *file = file_holding(bytes, size);
    const bool ok = header_read(&arena, file, header, &error);
    input_park(file);
    return ok;
}

static bool parse_with(size_t position, uint64_t number, size_t size) {
    Sample sample = make_sample();
    memcpy(sample.bytes + position, &number, size);
    return parse(sample.bytes, sample.size, &(Header){0});
}

static void every_value_type_is_read_and_written_back(void **state) {
    const Sample sample = make_sample();
    Header header;
    assert_ok(parse(sample.bytes, sample.size, &header));
    assert_int_equal(header.data_start, round_up(sample.header_size, 64));
    assert_int_equal(metadata_number(&header.metadata, "x", 0), 65534);
    assert_int_equal(metadata_number(&header.metadata, "w", 7), 7); // negative
    assert_string_equal(metadata_string(&header.metadata, "text", ""), "caf\xc3\xa9");
    Value nested = metadata_find(&header.metadata, "nested")->value;
    assert_int_equal(value_take_element(&nested).count, 2);
    Value numbers = value_take_element(&nested);
    assert_true(value_to_signed(value_take_element(&numbers)) == -3);
    assert_int_equal(header.tensors.items[0].shape.rank, 5);

    char written[sizeof sample.bytes];
    assert_int_equal(header_serialize(&header, written), sample.header_size);
    assert_memory_equal(written, sample.bytes, sample.header_size);
    assert_ok(parse_with(sample.version_at, 2, 4));
}

static void truncation_at_any_byte_is_named(void **state) {
    const Sample sample = make_sample();
    assert_fails_with(parse(sample.bytes, 0, &(Header){0}), "empty");
    for (size_t size = 1; size < sample.size; size++)
        assert_fails_with(parse(sample.bytes, size, &(Header){0}), "truncated");
}

static void damage_is_named(void **state) {
    const Sample at = make_sample();
    const struct {
        size_t position, size;
        uint64_t number;
        const char *message;
    } cases[] = {
        {0, 1, 'X', "not a GGUF"},
        {at.version_at, 4, 1, "version 1"},
        {at.version_at, 4, 0x03000000, "big-endian"},
        {8, 8, UINT64_MAX, "claims"},
        {16, 8, 100000, "no room for 100000 keys"},
        {24, 8, (uint64_t)1 << 40, "a key of"},
        {24, 8, 0, "empty"},
        {33, 4, 13, "unknown value type 13"},
        {at.alignment_at, 4, 24, "power of two"},
        {at.text_length_at, 8, UINT64_MAX, "no room"},
        {at.array_count_at, 8, (uint64_t)1 << 61, "no room"},
        {at.rank_at, 4, 9, "9 dimensions"},
        {at.rank_at + 4, 8, 33, "not whole Q8_0 blocks"},
        {at.rank_at + 12, 8, (uint64_t)1 << 60, "impossible dimensions"},
        {at.type_at, 4, 31, "retired Q4_0_4_4"},
        {at.type_at, 4, 139, "ik_llama.cpp"},
        {at.type_at, 4, 77, "unknown type 77"},
        {at.offset_at, 8, 32, "alignment is 64"},
        {at.offset_at, 8, 0, "overlap"},
        {at.offset_at, 8, UINT64_MAX - 63, "offset"},
        {at.second_name_at, 1, 'a', "tensor a appears twice"},
        {32, 1, 'y', "key y appears twice"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails_with(parse_with(cases[i].position, cases[i].number, cases[i].size), cases[i].message);
}

static void other_files_are_named_for_what_they_are(void **state) {
    const char *const cases[][2] = {
        {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
        {"tjgg\3...", "old GGML"},
        {"<!DOCTYPE html>", "web page"},
        {"PK\3\4....", "PyTorch"},
        {"........{\"a\":1}", "safetensors"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails_with(parse(cases[i][0], strlen(cases[i][0]), &(Header){0}), cases[i][1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(every_value_type_is_read_and_written_back),
                                       TEST(truncation_at_any_byte_is_named), TEST(damage_is_named),
                                       TEST(other_files_are_named_for_what_they_are)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
