// What a folder holds beside its decoder.
#ifndef TENSTOW_MODEL_COMPANIONS_H
#define TENSTOW_MODEL_COMPANIONS_H

#include "model/configuration.h"
#include "tenstow/model.h"

// All zero for a model that was opened by its file.
typedef struct tsw_companions {
    tsw_model *encoder;
    tsw_model *starter; // A decoder that takes no cache, and makes the one that the other takes.
    tsw_configuration configuration;
} tsw_companions;

void tsw_companions_release(tsw_companions *companions, const tsw_allocator *allocator);

#endif
