// What the parts of the TFLite writer share.
#ifndef TENSTOW_FORMATS_TFLITE_WRITER_H
#define TENSTOW_FORMATS_TFLITE_WRITER_H

#include "formats/tflite/model.h"

enum { TFL_MAX_NEW_CODES = 16 };

typedef struct tfl_writer {
    const tsw_tflite *model;
    const tfl_edit *edit;
    tsw_fb old;
    tsw_fb_writer out;
    bool *used;                  // By value: the subgraph being written refers to it,
    uint32_t *numbers;           // by this tensor number.
    uint32_t *buffers;           // By value: the buffer of a new constant.
    TSW_ARRAY(uint32_t) tensors; // The value of each tensor so far, one subgraph after another.
    uint32_t code_indices[TFL_MAX_NEW_CODES];
    bool too_new; // A table that is copied has fields that we do not know.
} tfl_writer;

tsw_fb_table tsw_tflite_copy_table(tfl_writer *w, uint32_t table, const char *layout);
// A vector of the old vector's tables and then `added` more. Returns the slot of the first of
// those.
uint32_t tsw_tflite_put_longer(tfl_writer *w, uint32_t slot, tsw_fb_vector old, uint32_t added);

void tsw_tflite_put_codes(tfl_writer *w, uint32_t slot); // Before any operator.
void tsw_tflite_put_op(tfl_writer *w, uint32_t slot, uint32_t id);
void tsw_tflite_put_ids(tfl_writer *w, uint32_t slot, tsw_ids ids);

void tsw_tflite_put_tensor(tfl_writer *w, uint32_t slot, uint32_t id);
void tsw_tflite_put_constant(tfl_writer *w, uint32_t at,
                             uint32_t id); // Its bytes, for which there is room.

#endif
