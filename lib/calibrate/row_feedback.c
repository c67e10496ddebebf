// With V the inverse Cholesky factor of G, an error e in row k moves row j < k by -e V[j][k] / V[k][k].
#include "calibrate/row_feedback.h"

#include "base/numbers.h"
#include "engine/gemm.h"

// The rows from `end` on hold e / V[k][k], and the next rows take all of those at once: GPTQ's lazy batch update.
static bool receive_row_errors(const FeedbackRows *panel, const BlockLdl *outputs, size_t first, size_t end,
                               Worker *worker) {
    const Gemm gemm = {.left = operand_of_rows(ldl_at(outputs, first, end), outputs->stride),
                       .right = operand_of_columns(panel->values + end * panel->columns, panel->columns),
                       .out = panel->values + first * panel->columns,
                       .out_stride = panel->columns,
                       .rows = end - first,
                       .columns = panel->columns,
                       .depth = panel->rows - end,
                       .subtract = true};
    return gemm_run(&gemm, worker);
}

// Leaves e / V[k][k] in these rows. They were rounded at once, so the move that a row missed counts as its error.
static void scale_row_errors(const FeedbackRows *panel, const BlockLdl *outputs, size_t first, size_t end) {
    const size_t columns = panel->columns;
    for (size_t k = end; k-- > first;) {
        float *errors = panel->values + k * columns;
        const float inverse_pivot = 1 / *ldl_at(outputs, k, k);
#pragma omp simd
        for (size_t i = 0; i < columns; i++)
            errors[i] *= inverse_pivot;

        for (size_t j = first; j < k; j++) {
            float *row = panel->values + j * columns;
            const float coupling = *ldl_at(outputs, j, k);
#pragma omp simd
            for (size_t i = 0; i < columns; i++)
                row[i] -= coupling * errors[i];
        }
    }
}

static void add_values(const FeedbackRows *rows, float sign, float *weights, size_t stride) {
    const size_t columns = rows->columns;
    for (size_t row = 0; row < rows->rows; row++) {
        const float *values = rows->values + row * columns;
#pragma omp simd
        for (size_t i = 0; i < columns; i++)
            weights[row * stride + i] += sign * values[i];
    }
}

bool round_panel(const FeedbackRows *panel, const BlockLdl *outputs, float *weights, size_t stride, Worker *worker) {
    FeedbackRows rows = *panel;
    for (size_t end = panel->rows; end > 0; end -= rows.rows) {
        rows.rows = min_u64(FEEDBACK_ROWS, end);
        const size_t first = end - rows.rows;
        rows.values = panel->values + first * panel->columns;
        rows.encoded = panel->encoded + first * panel->row_bytes;
        if (outputs)
            TRY(receive_row_errors(panel, outputs, first, end, worker));

        // The rounded values are the targets less the errors that replace them.
        add_values(&rows, -1, weights + first * stride, stride);
        if (!quant_encode_with_feedback(worker->isa, &rows))
            FAIL(worker->error, "it holds a value that is not finite, or too large for %s", type_name(panel->type));
        add_values(&rows, 1, weights + first * stride, stride);

        if (outputs)
            scale_row_errors(panel, outputs, first, end);
    }
    return true;
}
