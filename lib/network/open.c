// Plans a network's steps from its spec, and checks them by building each without weights.
#include "network/open.h"
#include "loadable/loadable.h"
#include "model/described.h"
#include "model/layers.h"
#include "model/roles.h"
#include "network/steps.h"

static bool find_ends(Network *network, Error *error) {
    const ModelTensor *embedding = name_index_find(&network->names, EMBEDDING_TENSOR);
    const ModelTensor *output = name_index_find(&network->names, OUTPUT_TENSOR);
    if (!embedding || !tensor_weights(embedding->data))
        FAIL(error, "tensor " EMBEDDING_TENSOR " is missing");

    network->embedding = network_index_of(network, embedding);
    network->output = network_index_of(network, output ? output : embedding);
    network->width = tensor_columns(embedding->data);
    network->vocabulary = tensor_rows(embedding->data);
    if (output && tensor_rows(output->data) != network->vocabulary)
        FAIL(error, "the embedding and the output layer have different numbers of tokens");
    return true;
}

static void add_layer_steps(Network *network, size_t layer) {
    const LayerSpec *spec = &network->spec.layers[layer];
    NetworkStep *step = NULL;
    if (spec->mixer != MIXER_NONE) {
        step = &network->steps[network->step_count++];
        *step = (NetworkStep){.layer = layer, .mixes = true};
        if (spec->mixer == MIXER_ATTENTION) {
            step->kv_source = spec->attention.kv_source;
            step->reads_shared_kv = step->kv_source != layer;
            step->writes_shared_kv = network->states[layer].shared;
        }
    }

    if (spec->ffn != FFN_NONE) {
        if (!step || !spec->parallel)
            step = &network->steps[network->step_count++];
        step->layer = layer;
        step->feeds_forward = true;
    }
    if (step)
        step->ends_layer = true;
}

static bool plan_steps(Arena *arena, Network *network, Error *error) {
    const size_t layers = network->spec.main_layer_count;
    TRY(network->steps = ARENA_NEW(arena, NetworkStep, 1 + 2 * layers + 1, error));
    network->step_count = 1; // the embedding
    for (size_t layer = 0; layer < layers; layer++)
        add_layer_steps(network, layer);
    return true;
}

static bool outline_steps(Network *network, gk_graph *graph, Error *error) {
    for (size_t step = 0; step <= network_steps(network); step++) {
        gk_graph_clear(graph);
        Pass pass = {
            .network = network, .graph = graph, .chunks = {.length = network->length, .count = 1}, .outline = true};
        gk_tensor *residual = pass_input(&pass, NULL), *result = pass_step(&pass, step, residual);
        if (result && step < network_steps(network) && !shape_same(gk_shape_of(result), gk_shape_of(residual)))
            node_fail("residual", residual, result, "the tensors' sizes do not fit each other");
        TRY(graph_check(graph, error));
    }
    return true;
}

// Prediction layers and a reranker's classifier are not run, and files may hold keys for the layers that share others.
static bool may_be_unread(const Network *network, const char *name) {
    const char *rest = NULL;
    const int64_t layer = layer_of(name, &rest);
    if (layer >= (int64_t)network->spec.main_layer_count || text_matches_any(name, "rope_f*|cls.*|*.input_scale"))
        return true;
    if (layer == NO_LAYER)
        return false;

    const LayerSpec *spec = &network->spec.layers[layer];
    const bool shares_kv = spec->mixer == MIXER_ATTENTION && spec->attention.kv_source != (size_t)layer;
    return shares_kv && text_matches_any(rest, "attn_[kv]*");
}

// A tensor that no step reads means that the model does something that this forward pass does not.
static bool check_steps(Network *network, Error *error) {
    gk_graph *graph = graph_new(PORTABLE_EXECUTION, error);
    TRY(graph);
    const bool outlined = outline_steps(network, graph, error);
    gk_graph_free(graph);
    TRY(outlined);

    for (size_t i = 0; i < network->model.tensors.count; i++) {
        const char *name = network_tensor(network, i)->name;
        if (!network->tensor_uses[i].read && !may_be_unread(network, name))
            FAIL(error, "tensor %s has no place in the %s forward pass", name, model_architecture(&network->model));
    }
    return true;
}

static bool plan_network(Arena *arena, Network *network, Error *error) {
    TRY(model_runnable_spec(arena, &network->model, &network->spec, error));
    TRY(find_ends(network, error));
    TRY(network_lay_out_states(arena, network, TYPE_F32, error));
    TRY(plan_steps(arena, network, error));
    TRY(check_steps(network, error));
    return model_check_complete(arena, &network->model, error);
}

static void release(void *network) { network_release(network); }

Network *network_open(Arena *arena, const Model *model, const char *path, size_t length, Error *error) {
    Network *network = ARENA_NEW(arena, Network, 1, error);
    TRY(network);
    *network = (Network){.path = path, .length = length};
    TRY(model_copy(arena, model, &network->model, error));
    TRY(model_index_tensors(arena, &network->model, &network->names, error));

    TRY(network->tensor_uses = ARENA_NEW(arena, TensorUse, model->tensors.count, error));
    TRY(network->packed = ARENA_NEW(arena, PackedWeights, model->tensors.count, error));
    TRY(network->loaded = ARENA_NEW(arena, void *, model->tensors.count, error));
    TRY(arena_defer(arena, release, network, error));
    if (!plan_network(arena, network, error))
        FAIL_WITHIN(error, "%s", path);
    return network;
}
