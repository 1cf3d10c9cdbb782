// MiniMalloc's CSV, as programs, people and spreadsheets save it.
#include <string.h>

#include "base/arith.h"
#include "base/bytes.h"
#include "base/error.h"
#include "formats/table/csv.h"

enum { MAX_CELLS = 64, MAX_TITLE_LINES = 100, MAX_TITLE_BYTES = 1 << 16 };

typedef struct cursor {
    const char *at, *end;
    size_t line; // Of `at`, from 1.
    char delimiter;
} cursor;

typedef struct record {
    tsw_chars cells[MAX_CELLS]; // Without their quotes, but with inner quotes still doubled.
    bool quoted[MAX_CELLS];
    size_t count;  // May be above MAX_CELLS, if the rest are empty.
    size_t filled; // One past the last cell that is not empty.
} record;

typedef struct csv_reader {
    cursor cursor;
    tsw_rows *rows;
    const csv_column *columns[MAX_CELLS]; // NULL under an empty heading.
    size_t column_count;
    bool inclusive;
    tsw_bytes id, parent; // For cells whose text is not as it stands in the file.
} csv_reader;

static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_blank(char c) { return c == ' ' || c == '\t'; }
static bool ends_line(char c) { return c == '\n' || c == '\r'; }

static tsw_chars trim(tsw_chars chars) {
    while (chars.length && is_blank(chars.text[chars.length - 1])) chars.length--;
    while (chars.length && is_blank(*chars.text)) chars.text++, chars.length--;
    return chars;
}

static void skip_blanks(cursor *c) {
    while (c->at < c->end && is_blank(*c->at) && *c->at != c->delimiter) c->at++;
}

static tsw_status read_quoted(cursor *c, tsw_chars *cell, tsw_error *error) {
    const char *first = ++c->at;
    for (;; c->at++) {
        if (c->at == c->end) return TSW_FAIL(error, TSW_ERR_FORMAT, "a quote is never closed");
        c->line += *c->at == '\n';
        if (*c->at == '"' && (++c->at == c->end || *c->at != '"')) break;
    }
    *cell = (tsw_chars){first, (size_t)(c->at - 1 - first)};
    skip_blanks(c);
    if (c->at < c->end && *c->at != c->delimiter && !ends_line(*c->at))
        return TSW_FAIL(error, TSW_ERR_FORMAT,
                        "text follows the quote that closes \"%.*s\"; double a quote inside a cell",
                        TSW_CHARS(*cell));
    return TSW_OK;
}

static void skip_line(cursor *c) {
    while (c->at < c->end && !ends_line(*c->at)) c->at++;
    if (c->at == c->end) return;
    if (*c->at++ == '\r' && c->at < c->end && *c->at == '\n') c->at++;
    c->line++;
}

static tsw_status read_record(cursor *c, record *r, tsw_error *error) {
    r->count = r->filled = 0;
    for (;; c->at++) {
        skip_blanks(c);
        tsw_chars cell = {c->at, 0};
        bool quoted = c->at < c->end && *c->at == '"';
        if (quoted) {
            TSW_TRY(read_quoted(c, &cell, error));
        } else {
            const char *at = c->at, *end = c->end;
            char delimiter = c->delimiter;
            while (at < end && *at != delimiter && !ends_line(*at)) at++;
            cell = trim((tsw_chars){c->at, (size_t)(at - c->at)});
            c->at = at;
        }
        if (r->count < MAX_CELLS) {
            r->cells[r->count] = cell;
            r->quoted[r->count] = quoted;
        }
        r->count++;
        if (cell.length) r->filled = r->count;
        if (c->at == c->end || *c->at != c->delimiter) break;
    }
    skip_line(c);
    if (r->filled > MAX_CELLS)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "more than %d cells in a row", MAX_CELLS);
    return TSW_OK;
}

// Adds the digits at `*at` to `*value`, and returns how many there were. Past 63 bits the value
// sticks at UINT64_MAX.
static size_t take_digits(const char **at, const char *end, uint64_t *value) {
    const char *first = *at, *p = first;
    uint64_t sum = *value;
    for (; p < end && is_digit(*p); p++)
        sum = sum > INT64_MAX / 10 + 1 ? UINT64_MAX : sum * 10 + (uint64_t)(*p - '0');
    *at = p;
    *value = sum;
    return (size_t)(p - first);
}

// "1,234,567" in any country's marks. A single "." or "," could be a decimal point, except a comma
// in a file that commas divide.
static bool take_groups(const char *at, const char *end, char delimiter, uint64_t *value) {
    static const char *const marks[] = {",", ".", " ", "'", "_", "\xC2\xA0", "\xE2\x80\xAF"};
    for (size_t i = 0; i < TSW_LENGTH(marks); i++) {
        size_t length = strlen(marks[i]), groups = 0;
        const char *p = at;
        uint64_t sum = *value;
        while ((size_t)(end - p) > length && !memcmp(p, marks[i], length)) {
            p += length;
            if (take_digits(&p, end, &sum) != 3) return false;
            groups++;
        }
        if (!groups) continue;
        bool point = *at == '.' || (*at == ',' && delimiter != ',');
        if (p != end || (point && groups == 1)) return false;
        *value = sum;
        return true;
    }
    return false;
}

// "4096.0" from pandas and "4.096000e+03" from NumPy, but not a spreadsheet's rounded "4.1E+03".
static const char *take_fraction(const char *at, const char *end, uint64_t *value) {
    static const char *const not_whole = "is not a whole number";
    at += *at == '.' || *at == ',';
    const char *first = at;
    uint64_t ignored = 0, exponent = 0;
    size_t places = take_digits(&at, end, &ignored);
    if (end - at > 1 && (*at == 'e' || *at == 'E')) {
        at += 1 + (at[1] == '+');
        if (!take_digits(&at, end, &exponent)) return not_whole;
    }
    if (at != end) return not_whole;
    if (exponent > places) return "may have been rounded; save it with all its digits";
    take_digits(&first, first + exponent, value);
    for (places -= (size_t)exponent; places; places--)
        if (*first++ != '0') return not_whole;
    return NULL;
}

// Returns what is wrong with the cell, or NULL.
static const char *parse_integer(tsw_chars cell, char delimiter, int64_t *out) {
    const char *at = cell.text, *end = at + cell.length;
    if (at == end) return "is empty";
    bool negative = *at == '-';
    at += negative || *at == '+';
    uint64_t value = 0;
    size_t digits = take_digits(&at, end, &value);
    if (!digits) return "is not a whole number";
    bool may_group = digits <= 3 && value;
    if (at != end && !(may_group && take_groups(at, end, delimiter, &value))) {
        if (*at == ',' && delimiter == ',') return "is not a whole number";
        if (may_group && end - at == 4 && (*at == '.' || *at == ','))
            return "could have a decimal point or a thousands mark; write only its digits";
        const char *fault = take_fraction(at, end, &value);
        if (fault) return fault;
    }
    if (value > INT64_MAX) return "is too large: the limit is 2^63 - 1";
    *out = negative ? -(int64_t)value : (int64_t)value;
    return NULL;
}

// One number of a gap, which `lead` must come before unless that is NUL.
static bool take_gap_number(const char **at, const char *end, char lead, int64_t *out) {
    if (lead && (*at == end || *(*at)++ != lead)) return false;
    bool negative = *at < end && **at == '-';
    *at += negative;
    uint64_t value = 0;
    if (!take_digits(at, end, &value) || value > INT64_MAX) return false;
    *out = negative ? -(int64_t)value : (int64_t)value;
    return true;
}

static tsw_status read_gaps(csv_reader *reader, tsw_chars cell, tsw_error *error) {
    const char *at = cell.text, *end = at + cell.length;
    at += at < end && *at == '\'';
    while (at < end) {
        tsw_chars rest = {at, (size_t)(end - at)};
        int64_t lower, upper, begin = 0, last = 0;
        bool good = take_gap_number(&at, end, 0, &lower) &&
                    take_gap_number(&at, end, '-', &upper) &&
                    TSW_ADD(upper, (int)reader->inclusive, &upper);
        if (good && at < end && *at == '@')
            good = take_gap_number(&at, end, '@', &begin) && take_gap_number(&at, end, ':', &last);
        if (!good || begin < 0 || last < 0 || (at < end && *at != ' '))
            return TSW_FAIL(error, TSW_ERR_FORMAT,
                            "the gap \"%.*s\" is not like \"3-5\" or \"3-5@0:64\"",
                            TSW_CHARS(rest));
        tsw_gap gap = {lower, upper, (uint64_t)begin, (uint64_t)last};
        if (!TSW_PUSH(&reader->rows->allocator, reader->rows->gaps, gap))
            return tsw_no_memory(error);
        while (at < end && *at == ' ') at++;
    }
    return TSW_OK;
}

static tsw_status read_name(tsw_chars cell, bool quoted, tsw_bytes *spare, tsw_chars *out,
                            tsw_error *error) {
    if (cell.length && *cell.text == '\'' && tsw_csv_is_formula(cell)) cell.text++, cell.length--;
    if (memchr(cell.text, '\0', cell.length))
        return TSW_FAIL(error, TSW_ERR_FORMAT, "a name holds a NUL byte");
    *out = cell;
    if (!quoted || !memchr(cell.text, '"', cell.length)) return TSW_OK;
    spare->size = 0;
    char *copy = tsw_bytes_extend(spare, cell.length);
    if (!copy) return tsw_no_memory(error);
    *out = (tsw_chars){copy, 0};
    for (size_t i = 0; i < cell.length; i += 1 + (cell.text[i] == '"'))
        copy[out->length++] = cell.text[i];
    return TSW_OK;
}

static tsw_status read_number(const csv_reader *reader, const csv_column *column, tsw_chars cell,
                              tsw_row *row, tsw_error *error) {
    csv_field field = column->field;
    if (!cell.length && field > CSV_SIZE) return TSW_OK;
    int64_t value = 0;
    const char *fault = parse_integer(cell, reader->cursor.delimiter, &value);
    // MiniMalloc writes -1 for no hint, and TFLite Micro for no offset.
    if ((field == CSV_HINT && value < 0) || (field == CSV_OFFSET && value == -1)) return TSW_OK;
    if (value < 0 && field >= CSV_SIZE) fault = "is negative";
    if (!fault && !value && field == CSV_ALIGNMENT) fault = "must be at least 1";
    if (column->inclusive && !TSW_ADD(value, 1, &value)) fault = "is too large";
    if (fault)
        return TSW_FAIL(error, TSW_ERR_FORMAT, "%s \"%.*s\" %s", column->name, TSW_CHARS(cell),
                        fault);
    switch (field) {
    case CSV_LOWER: row->buffer.lower = value; break;
    case CSV_UPPER: row->buffer.upper = value; break;
    case CSV_SIZE: row->buffer.size_bytes = (uint64_t)value; break;
    case CSV_ALIGNMENT: row->buffer.alignment = (uint64_t)value; break;
    case CSV_HINT: row->hint = (uint64_t)value; break;
    case CSV_OFFSET: row->offset = (uint64_t)value; break;
    default: row->buffer.offset = (uint64_t)value;
    }
    return TSW_OK;
}

static tsw_status read_row(csv_reader *reader, tsw_error *error) {
    record r;
    TSW_TRY(read_record(&reader->cursor, &r, error));
    bool comment = r.filled == 1 && !r.quoted[0] && *r.cells[0].text == '#';
    if (!r.filled || comment) return TSW_OK;
    if (r.count < reader->column_count || r.filled > reader->column_count)
        return TSW_FAIL(error, TSW_ERR_FORMAT, "the header has %zu columns but this row has %zu",
                        reader->column_count, r.count);
    tsw_row row = {.offset = TSW_NO_OFFSET, .hint = TSW_NO_OFFSET};
    for (size_t i = 0; i < r.filled || i < reader->column_count; i++) {
        const csv_column *column = reader->columns[i];
        tsw_chars cell = r.cells[i];
        if (!column) {
            if (!cell.length) continue;
            return TSW_FAIL(error, TSW_ERR_FORMAT, "\"%.*s\" is in column %zu, which has no name",
                            TSW_CHARS(cell), i + 1);
        }
        if (column->field == CSV_ID)
            TSW_TRY(read_name(cell, r.quoted[i], &reader->id, &row.id, error));
        else if (column->field == CSV_PARENT)
            TSW_TRY(read_name(cell, r.quoted[i], &reader->parent, &row.parent, error));
        else if (column->field == CSV_GAPS)
            TSW_TRY(read_gaps(reader, trim(cell), error));
        else
            TSW_TRY(read_number(reader, column, trim(cell), &row, error));
    }
    return tsw_rows_add(reader->rows, &row, error);
}

// NumPy puts "# " before a header.
static tsw_chars heading(const record *r, size_t index) {
    tsw_chars cell = r->cells[index];
    if (index == 0 && cell.length && *cell.text == '#') cell.text++, cell.length--;
    return trim(cell);
}

static tsw_status take_header(csv_reader *reader, const record *r, tsw_error *error) {
    const csv_column *seen[CSV_FIELDS] = {0};
    char names[CSV_FIELDS * sizeof "parent_offset"];
    size_t length = 0;
    reader->column_count = r->filled;
    for (size_t i = 0; i < r->filled; i++) {
        tsw_chars name = heading(r, i);
        if (!name.length) continue;
        const csv_column *column = reader->columns[i] = tsw_csv_column(name);
        if (!column)
            return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                            "unknown column \"%.*s\"; the columns are id, lower, upper (or end), "
                            "size, alignment, hint, gaps, parent, parent_offset and offset",
                            TSW_CHARS(name));
        if (seen[column->field])
            return TSW_FAIL(error, TSW_ERR_FORMAT,
                            "duplicate column: \"%s\" says the same as \"%s\"", column->name,
                            seen[column->field]->name);
        seen[column->field] = column;
        reader->inclusive |= column->inclusive;
        for (const char *c = column->name; *c; c++) names[length++] = *c;
        names[length++] = ',';
    }
    for (int field = CSV_ID; field <= CSV_SIZE; field++)
        if (!seen[field])
            return TSW_FAIL(error, TSW_ERR_FORMAT, "the column \"%s\" is missing",
                            tsw_csv_columns[field].name);
    reader->rows->table.columns = tsw_region_text(&reader->rows->names.region, names, length - 1);
    return reader->rows->table.columns ? TSW_OK : tsw_no_memory(error);
}

// The header is the first line with two of our columns, and shows the delimiter. Titles may come
// before it, but nothing that looks like a buffer. Moves `from` past it, if there is one.
// `out_line` is where it is, or where it was expected.
static bool find_header(cursor *from, record *r, size_t *out_line) {
    for (cursor line = *from; line.at < line.end && line.line <= MAX_TITLE_LINES;
         skip_line(&line)) {
        bool data = false;
        *out_line = line.line;
        for (const char *delimiter = ",;\t|"; *delimiter; delimiter++) {
            *from = line;
            from->delimiter = *delimiter;
            if (read_record(from, r, NULL) != TSW_OK) continue;
            size_t known = 0, numbers = 0;
            for (size_t i = 0; i < r->filled; i++) {
                int64_t value;
                known += tsw_csv_column(heading(r, i)) != NULL;
                numbers += !parse_integer(r->cells[i], *delimiter, &value);
            }
            if (known >= 2) return true;
            data |= numbers >= 3;
        }
        if (data) return false;
    }
    *out_line = 1;
    return false;
}

// Only the start of a file is searched, so that one long line of something else is soon refused.
static cursor start_of(tsw_chars text) {
    return (cursor){text.text, text.text + TSW_MIN(text.length, (size_t)MAX_TITLE_BYTES), 1, ','};
}

bool tsw_csv_has_header(tsw_chars text) {
    cursor c = start_of(text);
    record r;
    size_t line;
    return find_header(&c, &r, &line);
}

static tsw_status read_header(csv_reader *reader, tsw_chars text, tsw_error *error) {
    cursor *c = &reader->cursor;
    *c = start_of(text);
    record r;
    size_t line;
    // A header that was cut short might have had more columns.
    if (!find_header(c, &r, &line) || (c->at == c->end && text.length > MAX_TITLE_BYTES))
        return TSW_FAIL(error, TSW_ERR_FORMAT,
                        "line %zu: expected a header such as \"id,lower,upper,size\", divided by "
                        "commas, semicolons or tabs",
                        line);
    c->end = text.text + text.length;
    tsw_status status = take_header(reader, &r, error);
    return status == TSW_OK ? status : TSW_FAIL_IN(error, status, "line %zu", line);
}

// A spreadsheet's last row of sums would pass for one more buffer.
static tsw_status check_total(const tsw_rows *rows, tsw_error *error) {
    if (rows->buffers.count < 3) return TSW_OK;
    size_t last = rows->buffers.count - 1;
    if (!strcasestr(rows->names.texts.items[last], "total")) return TSW_OK;
    uint64_t sum = 0;
    for (size_t i = 0; i < last; i++) sum += rows->buffers.items[i].size_bytes;
    if (!sum || sum != rows->buffers.items[last].size_bytes) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_FORMAT,
                    "the last row, \"%.80s\", is the sum of the others; remove it or, if it is a "
                    "buffer, move it up",
                    rows->names.texts.items[last]);
}

tsw_status tsw_csv_read(tsw_chars text, tsw_rows *rows, tsw_error *error) {
    csv_reader reader = {.rows = rows};
    reader.id.allocator = reader.parent.allocator = rows->allocator;
    tsw_status status = read_header(&reader, text, error);
    while (status == TSW_OK && reader.cursor.at < reader.cursor.end) {
        size_t line = reader.cursor.line;
        status = read_row(&reader, error);
        if (status != TSW_OK) tsw_error_prefix(error, status, "line %zu", line);
    }
    tsw_bytes_release(&reader.id);
    tsw_bytes_release(&reader.parent);
    return status == TSW_OK ? check_total(rows, error) : status;
}
