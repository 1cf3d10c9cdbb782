// What reading and writing CSV must agree on.
#ifndef TENSTOW_FORMATS_TABLE_CSV_H
#define TENSTOW_FORMATS_TABLE_CSV_H

#include "formats/table/rows.h"

// In the order in which they are written. A table needs those up to CSV_SIZE.
typedef enum csv_field {
    CSV_ID,
    CSV_LOWER,
    CSV_UPPER,
    CSV_SIZE,
    CSV_ALIGNMENT,
    CSV_HINT,
    CSV_GAPS,
    CSV_PARENT,
    CSV_PARENT_OFFSET,
    CSV_OFFSET,
    CSV_FIELDS,
} csv_field;

typedef struct csv_column {
    const char *name;
    csv_field field;
    bool inclusive; // Lifetimes and gaps include their last step.
} csv_column;

// The usual column of each field comes first, at that field's index.
extern const csv_column tsw_csv_columns[];

// In any letter case, and with a space for "_". NULL if there is no such column.
const csv_column *tsw_csv_column(tsw_chars name);

// Whether a spreadsheet would run this cell as a formula, once any apostrophes in front are gone.
// Such a cell is written with one more apostrophe, and read with one less.
bool tsw_csv_is_formula(tsw_chars cell);

#endif
