// A pass's inputs, states and shapes.
#include "network/pass.h"

#include <assert.h>

gk_tensor *pass_input(const Pass *pass, const float *residuals) {
    const gk_shape shape = GK_SHAPE(pass->network->width, pass->chunks.length, pass->chunks.count);
    return gk_input(pass->graph, GK_F32, shape, residuals);
}

gk_tensor *pass_state(const Pass *pass, size_t layer, size_t part) {
    const StateLayout *layout = &pass->network->states[layer];
    const StatePart *place = &layout->parts[part];
    assert(layout->shared || pass->states.go_on);
    if (!place->floats)
        return pass_refuse(pass, "layer %zu's tensors need a state that its settings do not give it", layer);

    const gk_shape shape = shape_with(place->shape, 3, pass->chunks.count);
    if (pass->outline)
        return gk_state(pass->graph, shape, NULL);
    assert(pass->first_sequence + pass->chunks.count <= pass->states.sequences);
    float *values = state_values(&pass->states, place, pass->first_sequence);
    if (pass->states.go_on && place->is_kv_cache)
        return node_kv_cache(pass->graph, place->type, shape, values);
    return gk_state(pass->graph, shape, values);
}

void pass_add_stores(const Pass *pass, Outputs *outputs) {
    for (size_t part = 0; part < STATE_PARTS; part++)
        if (pass->stores[part])
            outputs_add(pass->graph, outputs, pass->stores[part]);
}

static bool drop_tokens(Pass *pass, size_t dropped) {
    const Chunks all = pass->chunks;
    const size_t kept = all.length - dropped;
    int32_t *tokens = graph_allocate(pass->graph, all.count, kept * sizeof *tokens);
    TRY(tokens);
    for (size_t chunk = 0; chunk < all.count; chunk++)
        memcpy(tokens + chunk * kept, all.tokens + chunk * all.length + dropped, kept * sizeof *tokens);

    pass->chunks.tokens = tokens;
    pass->chunks.length = kept;
    pass->first_position += dropped;
    return true;
}

gk_tensor *pass_drop_unwanted(Pass *pass, gk_tensor *x, int token_axis) {
    TRY(x);
    assert(pass->first_wanted < pass->first_position + pass->chunks.length);
    const bool is_last_layer = pass->layer + 1 == pass->network->spec.main_layer_count;
    if (is_last_layer && pass->first_wanted > pass->first_position)
        TRY(drop_tokens(pass, pass->first_wanted - pass->first_position));
    return gk_slice(x, token_axis, node_size(x, token_axis) - pass->chunks.length, pass->chunks.length);
}

gk_tensor *pass_refuse(const Pass *pass, const char *format, ...) {
    Error error = {.kind = ERROR_FAILED};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    return graph_fail_with(pass->graph, &error);
}

gk_tensor *pass_split_heads(const Pass *pass, gk_tensor *x, size_t heads) {
    TRY(x);
    if (!heads || node_columns(x) % heads)
        return pass_refuse(pass, "layer %zu's attention does not divide into %zu heads", pass->layer, heads);
    return gk_reshape(x, GK_SHAPE(node_columns(x) / heads, heads, pass->chunks.length, pass->chunks.count));
}

gk_tensor *pass_join_heads(const Pass *pass, gk_tensor *x) {
    TRY(x);
    return gk_reshape(x, GK_SHAPE(node_columns(x) * node_size(x, 1), pass->chunks.length, pass->chunks.count));
}
