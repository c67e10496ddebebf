// Keeps the weights that a network has in memory.
#include "network/network.h"

#include "base/numbers.h"
#include "base/system.h"
#include "stream/scan.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

size_t network_experts_used(const Network *network) {
    size_t most = 0;
    for (size_t i = 0; i < network->spec.main_layer_count; i++) {
        const LayerSpec *layer = &network->spec.layers[i];
        if (layer->ffn == FFN_EXPERTS || layer->ffn == FFN_DENSE_AND_EXPERTS)
            most = max_u64(most, layer->experts.used);
    }
    return most;
}

double network_expert_share(const Network *network) {
    double least = 1;
    for (size_t i = 0; i < network->spec.main_layer_count; i++) {
        const LayerSpec *layer = &network->spec.layers[i];
        if (layer->ffn == FFN_EXPERTS || layer->ffn == FFN_DENSE_AND_EXPERTS)
            least = fmin(least, (double)layer->experts.used / (double)layer->experts.count);
    }
    return least;
}

static void unload(Network *network, size_t tensor) {
    assert(tensor < network->model.tensors.count);
    free(network->loaded[tensor]);
    network->loaded[tensor] = NULL;
    network->packed[tensor].is_spare = network->packed[tensor].room > 0;
}

const void *network_load(Network *network, size_t tensor, const Execution *execution, Error *error) {
    if (network->loaded[tensor])
        return network->loaded[tensor];

    const ModelTensor *entry = network_tensor(network, tensor);
    const uint64_t bytes = tensor_bytes(entry->data);
    network->loaded[tensor] = system_allocate(bytes);
    if (!network->loaded[tensor])
        FAIL(error, "out of memory for tensor %s, which takes %s", entry->name, text_from_size(bytes).text);

    if (!tensor_load(entry->data, network->loaded[tensor], execution, error)) {
        unload(network, tensor);
        model_blame_tensor(entry, error);
    }
    return network->loaded[tensor];
}

static uint64_t bytes_in_memory(const Network *network, size_t tensor) {
    const PackedWeights *packed = &network->packed[tensor];
    return (network->loaded[tensor] ? tensor_bytes(network_tensor(network, tensor)->data) : 0) +
           (packed->is_spare ? 0 : packed->room * sizeof(float));
}

void network_recycle(Network *network) {
    for (size_t i = 0; i < network->model.tensors.count; i++) {
        TensorUse *use = &network->tensor_uses[i];
        const uint64_t bytes = use->kept ? 0 : bytes_in_memory(network, i);
        if (bytes && bytes <= network->room_to_keep) {
            network->room_to_keep -= bytes;
            use->kept = true;
        }
        if (!use->kept)
            unload(network, i);
    }
}

void network_release(Network *network) {
    for (size_t i = 0; i < network->model.tensors.count; i++) {
        unload(network, i);
        free(network->packed[i].matrix.strips);
        network->packed[i] = (PackedWeights){0};
        network->tensor_uses[i].kept = false;
    }
}

void network_replace(Network *network, size_t tensor, const Tensor *data) {
    unload(network, tensor);
    network->model.tensors.items[tensor].data = data;
}
