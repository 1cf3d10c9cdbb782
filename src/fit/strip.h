// Which rows of its input a layer needs for some rows of its output.
#ifndef TENSTOW_FIT_STRIP_H
#define TENSTOW_FIT_STRIP_H

#include "fit/net.h"

// What one strip of a layer reads and writes.
typedef struct tsw_strip {
    int32_t begin, end; // The rows of the output that it gets right.
    int32_t in_begin, in_end;
    int32_t out_first, out_rows; // Spare rows included.
    int32_t above, below;        // Rows of padding.
    bool pads;                   // A PAD goes before the window.
    bool valid;                  // The window's padding is VALID.
} tsw_strip;

// A strip that gets at least the rows [begin, end) right. For `pad_first`, see TSW_PAD_FIRST.
tsw_strip tsw_strip_of(const tsw_layer *layer, int32_t begin, int32_t end, bool pad_first);

#endif
