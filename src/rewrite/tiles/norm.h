// Lets strips pass an InstanceNormalization that follows a graph's first, widening convolution.
#ifndef TENSTOW_REWRITE_TILES_NORM_H
#define TENSTOW_REWRITE_TILES_NORM_H

#include "graph/edit/ir.h"
#include "rewrite/tiles/moves.h"

// Changes nothing if the graph has no such norm. Otherwise it needs the operator below to run.
tsw_status tsw_rewrite_first_norm(tsw_ir *ir, tsw_error *error);

// NormFactors: (x, the norm of x, its scale, its bias, its epsilon) -> a and b for each channel of
// each image, such that x * a + b has the bits of the norm. Fails if it finds none.
tsw_status tsw_norm_factors_run(const tsw_mover *mover, tsw_move_call *call, tsw_error *error);

#endif
