// Plans how a text is generated within a limit on memory.
//
// A chunk is made of short sequences, since a token's time and memory grow with those before it. Many sequences run in
// lockstep, as a wave, so that one read of the weights serves them all.
#pragma once

#include "network/network.h"
#include "tokenizer/chunks.h"

typedef struct {
    size_t length, per_chunk; // of the sequences; the last of a chunk may be cut short
    size_t sequences;         // in all
    size_t wave;              // sequences at once
    uint64_t kept_bytes;      // of weights that stay in memory; the others are read again for each token of a wave
    uint64_t memory;          // about the most that is in use
} Waves;

// The length that the network must be opened with.
size_t sequence_length_for(size_t chunk_length);
// A limit of 0 stands for half of the machine's memory. One step's weights and one sequence are always allowed.
Waves waves_plan(const Network *network, Chunks chunks, Dot dot, uint64_t memory_limit);
