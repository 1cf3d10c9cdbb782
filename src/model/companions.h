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

bool tsw_is_folder(const char *path);
// As tsw_model_prepare, for each of the files that tsw_model_open_decoder would open.
tsw_status tsw_companions_prepare(const char *folder, tsw_model_options options,
                                  tsw_bytes *out_entries, tsw_error *error);
void tsw_companions_release(tsw_companions *companions, const tsw_allocator *allocator);

#endif
