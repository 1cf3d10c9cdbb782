// Matrix transposition on the host.
#ifndef TENSTOW_BUILDER_TRANSPOSE_H
#define TENSTOW_BUILDER_TRANSPOSE_H

#include <stddef.h>

// Turns `from[rows][columns]` into `to[columns][rows]`. Neither needs any alignment.
void tsw_transpose(char *restrict to, const char *restrict from, size_t rows, size_t columns,
                   size_t element_bytes);

#endif
