// The embedding, a layer's residual branches, and the head.
#include "network/steps.h"

#include "network/feed_forward.h"
#include "network/mixers.h"
#include "network/modules.h"

#include <assert.h>
#include <math.h>

static gk_tensor *embed(Pass *pass) {
    const Network *network = pass->network;
    pass->embedded = pass_lookup(pass, "/token_embd", 0, network->width);
    gk_tensor *x = gk_affine(pass->embedded, network->spec.embedding_scale, 0);

    gk_tensor *positions = pass_optional_tensor(pass, "/position_embd", ".weight");
    if (!positions)
        return x;
    if (node_rows(positions) < network->length)
        return pass_refuse(pass, "it has only %zu positions, so chunks cannot have %zu tokens", node_rows(positions),
                           network->length);
    return gk_add(x, gk_slice(positions, 1, pass->first_position, pass->chunks.length));
}

// Something other than a sum lies between these products and the step's result.
static void detach_from_residual(Pass *pass, size_t first_use) {
    for (size_t i = first_use; i < pass->use_count; i++)
        pass->uses[i].writes_residual = false;
}

// sum_norm(residual + scale * output_norm(branch)), where the branch's products start at `first_use`.
static gk_tensor *add_branch(Pass *pass, const BranchSpec *spec, gk_tensor *residual, gk_tensor *branch,
                             size_t first_use) {
    if (spec->sum_norm)
        detach_from_residual(pass, 0);
    else if (spec->output_norm || spec->scale != 1)
        detach_from_residual(pass, first_use);

    branch = gk_affine(pass_spec_norm(pass, spec->output_norm, branch), spec->scale, 0);
    return pass_spec_norm(pass, spec->sum_norm, gk_add(residual, branch));
}

static gk_tensor *mix(Pass *pass, gk_tensor *x) {
    switch (pass->spec->mixer) {
    case MIXER_ATTENTION:
        return mix_by_attention(pass, x);
    case MIXER_LATENT_ATTENTION:
        return mix_by_latent_attention(pass, x);
    case MIXER_DELTA_RULE:
        return mix_by_delta_rule(pass, x);
    case MIXER_NONE:
        break;
    }
    assert(false); // a layer without a mixer has no step for one
    return NULL;
}

// A per-layer embedding: the layer's part of a second table, plus a projection of the first, gated by the residual.
static gk_tensor *add_own_embedding(Pass *pass, gk_tensor *residual) {
    static const BranchSpec branch = {.output_norm = "post_norm", .scale = 1};
    const size_t size = pass->spec->own_embedding_length, first = pass->layer * size, first_use = pass->use_count;

    // [size, tokens, sequences]
    gk_tensor *projection = gk_slice(pass_tensor(pass, "/per_layer_model_proj", ".weight"), 1, first, size);
    gk_tensor *projected = gk_affine(gk_matmul(projection, embed(pass)), 1 / sqrtf((float)pass->network->width), 0);
    gk_tensor *own = gk_affine(pass_lookup(pass, "/per_layer_token_embd", first, size), sqrtf((float)size), 0);
    gk_tensor *input = gk_affine(gk_add(pass_norm(pass, "/per_layer_proj_norm", projected), own), (float)M_SQRT1_2, 0);

    gk_tensor *gated = pass_activate(pass, pass_linear(pass, "inp_gate", residual), input);
    return add_branch(pass, &branch, residual, pass_linear(pass, "proj", gated), first_use);
}

static gk_tensor *end_layer(Pass *pass, gk_tensor *residual) {
    if (pass->spec->own_embedding_length)
        residual = add_own_embedding(pass, residual);

    gk_tensor *scale = pass_optional_tensor(pass, "layer_output_scale", ".weight");
    if (!scale)
        return residual;
    detach_from_residual(pass, 0);
    return gk_mul(residual, scale);
}

// With both branches it is a parallel block, so each reads the step's input.
static gk_tensor *layer_step(Pass *pass, const NetworkStep *step, gk_tensor *input) {
    const BranchSpec *mixer = &pass->spec->mixer_branch, *ffn = &pass->spec->ffn_branch;
    gk_tensor *residual = input, *normed = NULL;
    if (step->mixes) {
        normed = pass_spec_norm(pass, mixer->input_norm, input);
        gk_tensor *mixed = mix(pass, normed);
        residual =
            add_branch(pass, mixer, pass_drop_unwanted(pass, residual, 1), pass_drop_unwanted(pass, mixed, 1), 0);
    }

    if (step->feeds_forward) {
        const size_t first_use = pass->use_count;
        const bool same_norm =
            normed && mixer->input_norm && ffn->input_norm && text_equals(mixer->input_norm, ffn->input_norm);
        input = pass_drop_unwanted(pass, input, 1);
        residual = pass_drop_unwanted(pass, residual, 1);
        if (same_norm)
            normed = pass_drop_unwanted(pass, normed, 1);
        else
            normed = pass_spec_norm(pass, ffn->input_norm, input);
        residual = add_branch(pass, ffn, residual, pass_feed_forward(pass, input, normed), first_use);
    }
    return step->ends_layer ? end_layer(pass, residual) : residual;
}

// cap * tanh(scale * output(norm(residual)) / cap)
static gk_tensor *head(Pass *pass, gk_tensor *residual) {
    const Network *network = pass->network;
    gk_tensor *x = pass_spec_norm(pass, network->spec.output_norm, residual);
    if (pass->skips_logits)
        pass->outline = true;

    // Logits are small differences of large sums, which 8 bits would blur.
    gk_tensor *logits = pass_exact_linear(pass, network->output == network->embedding ? "token_embd" : "output", x);
    const float scale = network->spec.logit_scale, cap = network->spec.logit_cap;
    if (cap > 0)
        return gk_affine(gk_apply(gk_affine(logits, scale / cap, 0), GK_TANH), cap, 0);
    return gk_affine(logits, scale, 0);
}

gk_tensor *pass_step(Pass *pass, size_t step, gk_tensor *residual) {
    const Network *network = pass->network;
    assert(step <= network_steps(network));
    assert(pass->first_position == 0 || pass->states.go_on);
    assert(!pass->spec && !pass->use_count); // a pass builds one step
    if (step == network_steps(network))
        return head(pass, residual);

    if (pass->first_position + pass->chunks.length > network->length)
        return pass_refuse(pass, "the sequences are longer than the planned %zu tokens", network->length);
    if (step == 0)
        return embed(pass);

    pass->layer = network->steps[step].layer;
    pass->spec = &network->spec.layers[pass->layer];
    return layer_step(pass, &network->steps[step], residual);
}
