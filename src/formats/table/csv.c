#include "formats/table/csv.h"

#include <string.h>

#include "base/arith.h"

const csv_column tsw_csv_columns[] = {
    {"id", CSV_ID, false},
    {"lower", CSV_LOWER, false},
    {"upper", CSV_UPPER, false},
    {"size", CSV_SIZE, false},
    {"alignment", CSV_ALIGNMENT, false},
    {"hint", CSV_HINT, false},
    {"gaps", CSV_GAPS, false},
    {"parent", CSV_PARENT, false},
    {"parent_offset", CSV_PARENT_OFFSET, false},
    {"offset", CSV_OFFSET, false},
    {"buffer", CSV_ID, false},
    {"buffer_id", CSV_ID, false},
    {"start", CSV_LOWER, false},
    {"begin", CSV_LOWER, false},
    {"end", CSV_UPPER, true},
};

static char fold(char c) {
    if (c >= 'A' && c <= 'Z') return (char)(c - 'A' + 'a');
    return (char)(c == ' ' ? '_' : c);
}

const csv_column *tsw_csv_column(tsw_chars name) {
    for (size_t i = 0; i < TSW_LENGTH(tsw_csv_columns); i++) {
        const char *known = tsw_csv_columns[i].name;
        size_t at = 0;
        while (at < name.length && known[at] && fold(name.text[at]) == known[at]) at++;
        if (at == name.length && !known[at]) return &tsw_csv_columns[i];
    }
    return NULL;
}

bool tsw_csv_is_formula(tsw_chars cell) {
    size_t at = 0;
    while (at < cell.length && (cell.text[at] == '\'' || (unsigned char)cell.text[at] <= ' ')) at++;
    if (at == cell.length) return false;
    char first = cell.text[at];
    if (first != '-') return first == '=' || first == '+' || first == '@';
    // A negative number is only a number.
    while (++at < cell.length)
        if (cell.text[at] < '0' || cell.text[at] > '9') return true;
    return false;
}
