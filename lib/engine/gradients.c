// Reverse-mode differentiation, which adds the gradients to the graph as ordinary nodes.
#include "engine/node.h"

typedef struct {
    bool wanted; // it depends on one of the inputs
    gk_tensor *gradient;
} Adjoint;

static bool is_wanted(const gk_tensor *node, const Adjoint *adjoints) {
    return node && node->type != TYPE_I32 && adjoints[node->index].wanted;
}

static bool pass_back(gk_tensor *node, Adjoint *adjoints) {
    gk_tensor *gradients[MAX_NODE_INPUTS] = {0};
    if (node->operation->backward)
        node->operation->backward(node, adjoints[node->index].gradient, gradients);
    for (int slot = 0; slot < MAX_NODE_INPUTS; slot++) {
        const gk_tensor *input = node->inputs[slot];
        if (!is_wanted(input, adjoints))
            continue;
        if (!gradients[slot])
            return node_fail(node->operation->name, input, NULL, "this input has no gradient");
        gk_tensor **total = &adjoints[input->index].gradient;
        TRY(*total = *total ? gk_add(*total, gradients[slot]) : gradients[slot]);
    }
    return true;
}

bool gk_gradients(gk_tensor *output, gk_tensor *upstream, gk_tensor *const *inputs, size_t count,
                  gk_tensor **gradients) {
    memset(gradients, 0, count * sizeof(gk_tensor *));
    TRY(output && !output->graph->failed);
    gk_graph *graph = output->graph;
    Adjoint *adjoints = ARENA_NEW(&graph->arena, Adjoint, graph->nodes.count, &graph->error);
    if (!adjoints)
        return graph_fail(graph);
    for (size_t i = 0; i < count; i++) {
        if (!inputs[i] || inputs[i]->graph != graph)
            return node_fail("gradients", output, NULL, "an input is not a tensor of the graph of");
        adjoints[inputs[i]->index].wanted = true;
    }
    for (size_t i = 0; i <= output->index; i++)
        for (int slot = 0; slot < MAX_NODE_INPUTS; slot++)
            adjoints[i].wanted |= is_wanted(graph->nodes.items[i]->inputs[slot], adjoints);

    adjoints[output->index].gradient =
        upstream ? gk_broadcast(upstream, output->shape) : node_filled(graph, 1, output->shape);
    for (size_t i = output->index + 1; i--;)
        if (adjoints[i].wanted && adjoints[i].gradient)
            TRY(pass_back(graph->nodes.items[i], adjoints));
    for (size_t i = 0; i < count; i++) {
        gk_tensor *gradient = adjoints[inputs[i]->index].gradient;
        gradients[i] = gradient ? gradient : node_filled(graph, 0, inputs[i]->shape);
    }
    return !graph->failed;
}
