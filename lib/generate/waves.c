// Shares the memory between weights and sequences.
#include "generate/waves.h"

#include "base/numbers.h"
#include "base/system.h"

enum {
    LONGEST_SEQUENCE = 256,
    // With these, a product takes longer than reading its weights. Each expert sees only some of the sequences.
    DENSE_WAVE = 64,
    EXPERT_WAVE = 256,
    STEP_COPIES = 2,        // of the weights that are not kept
    LOGIT_COPIES = 2,       // before and after the head's scale
    ACTIVATION_WIDTHS = 32, // for each sequence
};

size_t sequence_length_for(size_t chunk_length) {
    return divide_up(chunk_length, divide_up(chunk_length, LONGEST_SEQUENCE));
}

typedef struct {
    uint64_t all, largest;
} WeightBytes;

// Matrices are packed, the head's with 16 bits at least, and experts stay as they are stored.
static WeightBytes count_weights(const Network *network, Dot dot) {
    WeightBytes bytes = {0};
    for (size_t i = 0; i < network->model.tensors.count; i++) {
        const Tensor *data = network_tensor(network, i)->data;
        if (!network->tensor_uses[i].multiplied)
            continue;
        const PackedMatrix packed = {.lines = tensor_rows(data),
                                     .depth = tensor_columns(data),
                                     .dot = i == network->output && dot == DOT_INT8 ? DOT_INT16 : dot};
        const bool is_packed = shape_used_rank(&data->shape) == 2;
        const uint64_t own = is_packed ? packed_floats(&packed) * sizeof(float) : tensor_bytes(data);
        bytes.all += own;
        bytes.largest = max_u64(bytes.largest, own);
    }
    return bytes;
}

Waves waves_plan(const Network *network, Chunks chunks, Dot dot, uint64_t memory_limit) {
    Waves waves = {.length = network->length, .per_chunk = divide_up(chunks.length, network->length)};
    waves.sequences = chunks.count * waves.per_chunk;

    const uint64_t limit = memory_limit ? memory_limit : system_memory() / 2;
    const WeightBytes weights = count_weights(network, dot);
    const uint64_t per_sequence =
        (network->state_floats + LOGIT_COPIES * network->vocabulary + ACTIVATION_WIDTHS * network->width) *
        sizeof(float);

    // Weights that are read again cost the same for any wave, so then the sequences get all the memory.
    const size_t wanted = network_experts_used(network) ? EXPERT_WAVE : DENSE_WAVE;
    const bool keeps_all = weights.all + min_u64(wanted / 4, waves.sequences) * per_sequence <= limit;
    const uint64_t reserved = keeps_all ? weights.all : STEP_COPIES * weights.largest;
    const uint64_t room = limit - min_u64(limit, reserved);
    const size_t most = max_u64(min_u64(room / per_sequence, keeps_all ? wanted : waves.sequences), 1);

    const size_t wave_count = max_u64(divide_up(waves.sequences, most), 1);
    waves.wave = divide_up(waves.sequences, wave_count);
    const uint64_t left = room - min_u64(room, waves.wave * per_sequence);
    waves.kept_bytes = keeps_all ? UINT64_MAX : left;
    waves.memory = waves.wave * per_sequence + min_u64(reserved + left, weights.all);
    return waves;
}
