// A model's outline: its graph, without the large constants but with what proofs need of them.
#ifndef TENSTOW_WEIGHTS_OUTLINE_H
#define TENSTOW_WEIGHTS_OUTLINE_H

#include "weights/source.h"

// Makes each of the source's `weights` external, and appends the model to `out_outline`. The
// locations name no file. That of a mask describes it, as graph/edit/shapes/band.h says. Two other
// weights have one offset only if they have the same bytes, and always then if bodies read them.
tsw_status tsw_source_outline(tsw_model_source *source, tsw_bytes *out_outline, tsw_error *error);

#endif
