// Users' text in a C header, as identifiers and as strings.
#ifndef TENSTOW_REPORT_C_TEXT_H
#define TENSTOW_REPORT_C_TEXT_H

#include "base/bytes.h"

enum { TSW_C_MAX_WORD = 100 };

typedef struct tsw_c_word {
    char text[TSW_C_MAX_WORD + 1];
} tsw_c_word;

// The letters and digits of `text`, with one "_" for each run of anything else between them.
tsw_c_word tsw_c_word_of(const char *text);
// The same in capitals, after `filler` if it would not start with a letter.
tsw_c_word tsw_c_prefix_of(const char *text, const char *filler);
void tsw_c_put_string(tsw_bytes *out, const char *text); // With its quotes.

// Sets `stem` to a file's name without its folder and its ".h". False if it has another ending.
bool tsw_c_header_stem(const char *path, char *stem, size_t size);

#endif
