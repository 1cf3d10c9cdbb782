// How many channels make a block of ONNX Runtime's NCHWc layout.
#ifndef TENSTOW_MODEL_BLOCK_H
#define TENSTOW_MODEL_BLOCK_H

#include "weights/load.h"

// That depends on the processor and on how the library was built, so this asks the library.
tsw_status tsw_find_channel_block(const tsw_loaded *loaded, uint32_t *out_channels,
                                  tsw_error *error);

#endif
