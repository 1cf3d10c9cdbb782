// A runner's state. Nothing is kept from run to run unless `keep_state` or `state` asks for it.
#ifndef TENSTOW_STATE_H
#define TENSTOW_STATE_H

#include "tenstow/runner.h"
#include "tenstow/sequence.h"

TSW_BEGIN_DECLS

// Borrowed. NULL if the model has no pairs to keep.
TSW_API tsw_state *tsw_runner_state(tsw_runner *runner);

TSW_END_DECLS
#endif
