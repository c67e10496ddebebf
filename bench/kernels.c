// Times every encoder and decoder on one thread, beside any builds of ggml: kernels [LIBGGML...]
// The error is weighted by importance, and relative to the first library's.
#include "../tests/support/random.h"

#include "base/numbers.h"
#include "base/system.h"
#include "quants/quants.h"

#include <ctype.h>
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The values outgrow the caches, as a model does. Searches are timed on the first rows only.
enum { COLUMNS = 4096, ROWS = 4096, SEARCH_ROWS = 64, MAX_PEERS = 8 };
typedef enum { WITH_IMPORTANCE, WITHOUT_IMPORTANCE, DECODING } Mode;

static _Alignas(64) float values[ROWS * COLUMNS], results[ROWS * COLUMNS], importance[COLUMNS];
static _Alignas(64) uint8_t blocks[sizeof values / 2];

typedef struct {
    TensorType type;
    Mode mode;
    Isa isa;
    size_t rows;
    // A peer's functions; NULL for ours. The last argument is one that ik_llama.cpp adds.
    size_t (*quantize)(int, const float *, void *, int64_t, int64_t, int64_t, const float *, const void *);
    void (*dequantize)(const void *, float *, int64_t);
} Case;

struct GgmlStart {
    size_t bytes;
    void *buffer;
    bool no_allocation;
};

static void run(const Case *run) {
    const float *weights = run->mode == WITH_IMPORTANCE ? importance : NULL;
    size_t bad = 0;
    if (run->mode == DECODING && run->dequantize)
        run->dequantize(blocks, results, (int64_t)run->rows * COLUMNS);
    else if (run->mode == DECODING)
        quant_decode(run->isa, run->type, blocks, results, run->rows * COLUMNS);
    else if (run->quantize)
        run->quantize((int)run->type, values, blocks, 0, (int64_t)run->rows, COLUMNS, weights, NULL);
    else if (!quant_encode(run->isa,
                           &(EncodeTask){run->type, EFFORT_NORMAL, values, run->rows, COLUMNS, weights, blocks}, &bad))
        abort();
}

// Million weights a second, from the best of several runs.
static double speed_of(const Case *timed) {
    double best = INFINITY, total = 0;
    for (int round = 0; round < 3 || total < 0.1; round++) {
        const double start = system_seconds();
        run(timed);
        total += system_seconds() - start;
        best = fmin(best, system_seconds() - start);
    }
    return (double)timed->rows * COLUMNS / best / 1e6;
}

static double error_of(const Case *encoded) {
    quant_decode(encoded->isa, encoded->type, blocks, results, (size_t)SEARCH_ROWS * COLUMNS);
    double sum = 0;
    for (size_t i = 0; i < (size_t)SEARCH_ROWS * COLUMNS; i++)
        sum += (encoded->mode == WITH_IMPORTANCE ? importance[i % COLUMNS] : 1) * pow(results[i] - values[i], 2);
    return sum;
}

// False if the library lacks the type, or cannot do without importance.
static bool bind_peer(void *library, Case *peer) {
    char symbol[64];
    snprintf(symbol, sizeof symbol, "dequantize_row_%s", type_name(peer->type));
    for (char *letter = symbol; *letter; letter++)
        *letter = (char)(*letter == 'K' ? 'K' : tolower(*letter));
    if (type_is_float(peer->type))
        snprintf(symbol, sizeof symbol, "ggml_%s_to_fp32_row", peer->type == TYPE_F16 ? "fp16" : "bf16");
    bool (*needs_importance)(int) = dlsym(library, "ggml_quantize_requires_imatrix");
    size_t (*type_size)(int) = dlsym(library, "ggml_type_size");
    peer->quantize = dlsym(library, "ggml_quantize_chunk");
    peer->dequantize = dlsym(library, symbol);
    return peer->quantize && peer->dequantize && type_size((int)peer->type) == type_traits(peer->type)->block_bytes &&
           (peer->mode != WITHOUT_IMPORTANCE || !needs_importance((int)peer->type));
}

static void print_row(Case ours, void *const *peers, int peer_count) {
    const bool searches =
        ours.mode == WITH_IMPORTANCE || (type_is_quantized(ours.type) && !type_has_plain_rounding(ours.type));
    ours.rows = ours.mode != DECODING && searches ? SEARCH_ROWS : ROWS;
    if (ours.mode == DECODING)
        run(&(Case){ours.type, WITHOUT_IMPORTANCE, ours.isa, ROWS});
    const double speed = speed_of(&ours), error = error_of(&ours);
    double fastest = 0, first_error = 0, least_error = INFINITY;
    printf("| %s | %.0f |", type_name(ours.type), speed);
    for (int i = 0; i < peer_count; i++) {
        Case peer = ours;
        const double peer_speed = bind_peer(peers[i], &peer) ? speed_of(&peer) : 0;
        if (peer_speed > 0) {
            first_error = first_error > 0 ? first_error : error_of(&peer);
            least_error = fmin(least_error, error_of(&peer));
            printf(" %.*f", peer_speed < 100, peer_speed);
        }
        printf(" |");
        fastest = fmax(fastest, peer_speed);
    }
    if (fastest > 0)
        printf(" %.1fx |", speed / fastest);
    if (fastest > 0 && ours.mode != DECODING)
        printf(" %.3f | %.3f |", error / first_error, least_error / first_error);
    printf("\n");
    fflush(stdout);
}

static void print_table(Mode mode, Isa isa, void *const *peers, int peer_count) {
    static const char *const titles[] = {"Encoding with importance", "Encoding without importance", "Decoding"};
    printf("\n%s, million weights a second (%s)\n\n| type | ours |", titles[mode], isa_name(isa));
    for (int i = 0; i < peer_count; i++)
        printf(" peer %d |", i + 1);
    printf(" to fastest |%s\n", mode == DECODING ? "" : " our error | best peer's |");
    for (TensorType type = TYPE_F16; type < TYPE_COUNT; type++)
        if (type_can_encode(type) && (mode != WITH_IMPORTANCE || type_is_quantized(type)))
            print_row((Case){type, mode, isa}, peers, peer_count);
}

// The rate at which floats can be stored bounds the decoders, and that of a read bounds the plain encoders.
static void print_memory_limits(void) {
    double store = INFINITY, read = INFINITY;
    for (int round = 0; round < 9; round++) {
        const double start = system_seconds();
        memset(results, 0, sizeof results);
        const double middle = system_seconds();
        if (memchr(results, 1, sizeof results))
            abort();
        store = fmin(store, middle - start);
        read = fmin(read, system_seconds() - middle);
    }
    printf("\nmemset stores %.0f and memchr reads %.0f million floats a second\n", ROWS * COLUMNS / store / 1e6,
           ROWS * COLUMNS / read / 1e6);
}

int main(int argc, char **argv) {
    Isa isa = ISA_portable;
    Error error;
    void *peers[MAX_PEERS];
    const int peer_count = (int)min_u64((uint64_t)argc - 1, MAX_PEERS);
    if (!isa_choose(&isa, &error))
        return fprintf(stderr, "%s\n", error.message), 2;
    for (int i = 0; i < peer_count; i++) {
        if (!(peers[i] = dlopen(argv[i + 1], RTLD_LAZY | RTLD_LOCAL)))
            return fprintf(stderr, "%s\n", dlerror()), 2;
        // Older builds fill their half-precision table only here.
        void *(*start)(struct GgmlStart) = dlsym(peers[i], "ggml_init");
        if (start)
            start((struct GgmlStart){.bytes = MIB});
        printf("peer %d: %s\n", i + 1, argv[i + 1]);
    }
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        values[i] = random_weight(1, i / COLUMNS, i % COLUMNS);
        importance[i % COLUMNS] = random_importance(1, i % COLUMNS);
    }
    for (Mode mode = WITH_IMPORTANCE; mode <= DECODING; mode++)
        print_table(mode, isa, peers, peer_count);
    print_memory_limits();
    return 0;
}
