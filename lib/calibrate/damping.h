// How far a Hessian from a finite text is shrunk towards its diagonal, so that it holds for other texts too.
#pragma once

#include <stddef.h>

// H[i][i] becomes (H[i][i] + floor * the diagonal's geometric mean) * (1 + relative).
typedef struct {
    double relative; // weakens the correlations: less of the text's noise is fitted, and less error is fed back
    double floor;    // protects the columns that the text hardly used, at the expense of the others
    double tokens;   // that the Hessian is a sum over; if not 0, damping_for() fits the other two to it
} Damping;

// The fewer tokens there are for its size, the more a Hessian is damped. With almost none, only its diagonal counts.
Damping input_damping(size_t size, double tokens);
Damping output_damping(size_t size, double tokens);
// For a product of two estimates, which is less noisy than either.
Damping derived_damping(size_t size, double tokens);

// Reads some of the lower triangle.
Damping damping_for(const float *hessian, size_t size, Damping damping);
