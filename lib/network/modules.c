// Applies matrices and norms.
#include "network/modules.h"

static gk_tensor *matrix_named(Pass *pass, const char *name) {
    gk_tensor *weights = pass_tensor(pass, name, ".weight");
    if (weights && node_size(weights, 3) > 1)
        return pass_refuse(pass, "tensor %s has too many dimensions", pass_find(pass, name, ".weight")->name);
    return weights;
}

static gk_tensor *record_use(Pass *pass, const char *name, Use use) {
    TRY(use.input && use.output);
    if (pass->use_count == MAX_USES)
        return pass_refuse(pass, "layer %zu has over %d matrices in one step", pass->layer, MAX_USES);

    use.tensor = network_index_of(pass->network, pass_find(pass, name, ".weight"));
    pass->network->tensor_uses[use.tensor].multiplied = true;
    pass->network->tensor_uses[use.tensor].ends_branch = use.writes_residual;
    pass->uses[pass->use_count++] = use;
    return use.output;
}

static gk_tensor *add_bias(Pass *pass, const char *name, gk_tensor *x) {
    gk_tensor *bias = pass_optional_tensor(pass, name, ".bias");
    if (bias && text_matches_any(name, pass->network->spec.unapplied_biases))
        return pass_refuse(pass, "llama.cpp does not apply tensor %s in a %s model",
                           pass_find(pass, name, ".bias")->name, model_architecture(&pass->network->model));
    return bias ? gk_add(x, bias) : x;
}

static const PackedMatrix *packed_matrix(Pass *pass, const char *name) {
    const Precision usual = graph_precision(pass->graph);
    if (pass->in_bytes)
        graph_set_precision(pass->graph, PRECISION_INT8);
    const PackedMatrix *matrix = pass_packed_matrix(pass, name);
    graph_set_precision(pass->graph, usual);
    return matrix;
}

static gk_tensor *multiply(Pass *pass, const char *name, gk_tensor *x) {
    const ModelTensor *tensor = pass_find(pass, name, ".weight");
    if (pass->packs && tensor && shape_used_rank(&tensor->data->shape) == 2)
        return node_matmul_packed(packed_matrix(pass, name), pass->goes_backward ? matrix_named(pass, name) : NULL, x);
    return gk_matmul(matrix_named(pass, name), x);
}

static gk_tensor *linear(Pass *pass, const char *name, gk_tensor *x, bool ends_branch) {
    gk_tensor *scale = text_equals(name, "ffn_gate_inp") ? NULL : pass_scale(pass, name); // the router's is a norm's
    const Use use = {.input = x, .output = multiply(pass, name, x), .writes_residual = ends_branch && !scale};
    gk_tensor *product = record_use(pass, name, use);
    if (!scale)
        return add_bias(pass, name, product);

    // llama.cpp applies a scale after the bias in the feed-forward part, and before it elsewhere.
    if (text_starts_with(name, "ffn_"))
        return gk_mul(add_bias(pass, name, product), scale);
    return add_bias(pass, name, gk_mul(product, scale));
}

gk_tensor *pass_linear(Pass *pass, const char *name, gk_tensor *x) { return linear(pass, name, x, false); }

gk_tensor *pass_linear_to_residual(Pass *pass, const char *name, gk_tensor *x) { return linear(pass, name, x, true); }

gk_tensor *pass_exact_linear(Pass *pass, const char *name, gk_tensor *x) {
    const Precision usual = graph_precision(pass->graph);
    const bool in_bytes = pass->in_bytes;
    if (usual != PRECISION_F32)
        graph_set_precision(pass->graph, PRECISION_INT16);
    pass->in_bytes = false;

    gk_tensor *result = pass_linear(pass, name, x);
    pass->in_bytes = in_bytes;
    graph_set_precision(pass->graph, usual);
    return result;
}

gk_tensor *pass_multiply_experts(Pass *pass, const char *name, gk_tensor *x, gk_tensor *experts) {
    gk_tensor *weights = matrix_named(pass, name);
    TRY(weights && x);

    // The product needs no sorted rows. They are computed only for those who ask for the Use's input.
    const Grouping grouping = node_group(experts, node_size(weights, 2));
    if (pass->unsorted != x) {
        pass->unsorted = x;
        pass->sorted = gk_get_rows(x, grouping.order);
    }
    const Use use = {.input = pass->sorted,
                     .output = gk_matmul_experts(weights, x, experts),
                     .order = grouping.order,
                     .ends = grouping.ends};
    return record_use(pass, name, use);
}

static gk_tensor *normalise(const Pass *pass, gk_tensor *x, gk_tensor *weight) {
    const ModelSpec *spec = &pass->network->spec;
    if (spec->norm == NORM_LAYER)
        return gk_layer_norm(x, weight, spec->epsilon);
    return gk_rms_norm(x, weight, spec->epsilon);
}

gk_tensor *pass_norm(Pass *pass, const char *name, gk_tensor *x) {
    return add_bias(pass, name, normalise(pass, x, pass_tensor(pass, name, ".weight")));
}

gk_tensor *pass_optional_norm(Pass *pass, const char *name, gk_tensor *x) {
    return pass_has(pass, name) ? pass_norm(pass, name, x) : x;
}

gk_tensor *pass_spec_norm(Pass *pass, const char *name, gk_tensor *x) {
    if (!name)
        return x;
    return add_bias(pass, name, normalise(pass, x, pass_optional_tensor(pass, name, ".weight")));
}
