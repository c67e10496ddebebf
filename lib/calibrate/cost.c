// Counts operations, and weighs those that run at another rate than the model's products. The weights were measured.
#include "calibrate/cost.h"

// The time of an operation, against one in 16 bits.
#define INT8_TIME 0.6
#define FACTORING_TIME 2.0
// In such operations.
#define ENCODING_PER_WEIGHT 3000.0
#define ENCODING_WITH_ROW_FEEDBACK_PER_WEIGHT 21000.0
#define ENCODING_THOROUGHLY_PER_WEIGHT 58000.0

// Where the method corrects: two models, and the start of a step again for each group of matrices.
#define CORRECTING_PASSES 3.5

// The experts that one token passes through.
static double active_experts(const Network *network, const MatrixSensitivity *matrix) {
    return (double)min_u64(matrix->experts, max_u64(network_experts_used(network), 1));
}

static double encoding_per_weight(Method method) {
    if (method.corrects)
        return ENCODING_THOROUGHLY_PER_WEIGHT;
    return method.feeds_rows ? ENCODING_WITH_ROW_FEEDBACK_PER_WEIGHT : ENCODING_PER_WEIGHT;
}

CostModel cost_model(const Network *network, const Sensitivity *sensitivity, Method method, size_t tokens) {
    double weights = 1;
    for (size_t i = 0; i < network->model.tensors.count; i++) {
        const MatrixSensitivity *matrix = &sensitivity->matrices[i];
        if (i != network->embedding && i != network->output)
            weights += (double)(matrix->columns * matrix->rows) * active_experts(network, matrix);
    }
    return (CostModel){.network = network,
                       .sensitivity = sensitivity,
                       .method = method,
                       .tokens = tokens,
                       .operations_per_unit = 2 * weights / (double)network_steps(network)};
}

uint64_t cost_of_tensor(const CostModel *model, size_t tensor, size_t results) {
    const Network *network = model->network;
    const MatrixSensitivity *matrix = &model->sensitivity->matrices[tensor];
    const double rows = (double)matrix->rows, columns = (double)matrix->columns;
    const double product_time = model->method.precision == PRECISION_INT8 ? INT8_TIME : 1;

    // For each token: the forward pass, and half of the Hessian.
    double gathering = 0;
    if (tensor != network->embedding && tensor != network->output)
        gathering = (model->method.corrects ? CORRECTING_PASSES : 1) * 2 * rows * columns * product_time;
    if (tensor != network->embedding)
        gathering += columns * columns * INT8_TIME;

    // The feedback takes half a product with a square matrix, and the correction up to one and a half more.
    const double encoding = encoding_per_weight(model->method);
    const double rounding = rows * columns * ((model->method.corrects ? 3 : 1) * columns + encoding);
    const double factoring = FACTORING_TIME * columns * columns * columns / 3;

    // The same for G. A derived one is also summed, and multiplied out.
    const double block = matrix->derives_outputs ? rows : (double)matrix->outputs.block;
    double of_outputs = rows * block * (FACTORING_TIME * block / 3 + columns * (double)results);
    if (matrix->derives_outputs)
        of_outputs += rows * rows * (INT8_TIME * (double)chunks_tokens(model->sensitivity->chunks) + columns);

    const double time = of_outputs + gathering * (double)model->tokens * active_experts(network, matrix) +
                        (factoring + rounding * (double)results) * (double)matrix->experts;
    return (uint64_t)(time / product_time / model->operations_per_unit);
}
