// A plan's JSON. jansson parses one member or one buffer at a time, since a tree of a million
// buffers would take a gigabyte.
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/json.h"
#include "formats/table/rows.h"

enum { MAX_VALUE_BYTES = 1 << 20 };

typedef struct plan_reader {
    const char *at, *end;
    const char *blame; // Where a failure is reported.
    tsw_rows *rows;
    uint32_t seen; // A bit for each of `keys`.
} plan_reader;

enum { FORMAT, VERSION, BUFFERS, STEPS, TITLE, STATUS, ARENA, BOUND, ALIGNMENT, KEYS };
static const char *const keys[KEYS] = {"format",   "version", "buffers",     "steps",
                                       "title",    "status",  "arena_bytes", "lower_bound_bytes",
                                       "alignment"};

enum { NEEDED_FIELDS = 4, FIELDS = 11 };
static const struct {
    const char *key;
    enum { TEXT, STEP, COUNT, GAPS } kind;
    size_t offset; // In a tsw_row.
} fields[FIELDS] = {
    {"id", TEXT, offsetof(tsw_row, id)},
    {"lower", STEP, offsetof(tsw_row, buffer.lower)},
    {"upper", STEP, offsetof(tsw_row, buffer.upper)},
    {"size", COUNT, offsetof(tsw_row, buffer.size_bytes)},
    {"offset", COUNT, offsetof(tsw_row, offset)},
    {"shape", TEXT, offsetof(tsw_row, shape)},
    {"alignment", COUNT, offsetof(tsw_row, buffer.alignment)},
    {"hint", COUNT, offsetof(tsw_row, hint)},
    {"parent", TEXT, offsetof(tsw_row, parent)},
    {"parent_offset", COUNT, offsetof(tsw_row, buffer.offset)},
    {"gaps", GAPS, 0},
};

static bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

// Skips white space, then `c` if that is next.
static bool take(plan_reader *reader, char c) {
    while (reader->at < reader->end && is_space(*reader->at)) reader->at++;
    reader->blame = reader->at;
    bool found = c && reader->at < reader->end && *reader->at == c;
    reader->at += found;
    return found;
}

static tsw_status expect(plan_reader *reader, char c, tsw_error *error) {
    if (take(reader, c)) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_FORMAT, "expected '%c'%s", c,
                    reader->at == reader->end ? " but the file ends" : "");
}

static tsw_status take_value(plan_reader *reader, json_t **out, tsw_error *error) {
    take(reader, '\0');
    size_t size = TSW_MIN((size_t)(reader->end - reader->at), (size_t)MAX_VALUE_BYTES);
    json_error_t fault;
    *out = json_loadb(reader->at, size,
                      JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &fault);
    reader->at += TSW_MIN((size_t)fault.position, size);
    if (*out) return TSW_OK;
    if (fault.position >= MAX_VALUE_BYTES)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "a buffer or a text is longer than 1 MiB");
    reader->blame = reader->at;
    return TSW_FAIL(error, TSW_ERR_FORMAT, "%s", fault.text);
}

// A name, with its index in `keys` or else KEYS, and the colon after it.
static tsw_status take_key(plan_reader *reader, json_t **out, int *out_key, tsw_error *error) {
    TSW_TRY(take_value(reader, out, error));
    const char *name = json_string_value(*out);
    if (!name) return TSW_FAIL(error, TSW_ERR_FORMAT, "expected a key");
    for (*out_key = 0; *out_key < KEYS && strcmp(name, keys[*out_key]);) ++*out_key;
    return expect(reader, ':', error);
}

static tsw_status get_step(const json_t *value, const char *key, int64_t *out, tsw_error *error) {
    if (tsw_json_integer(value, out)) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_FORMAT, "\"%s\" must be a whole number", key);
}

static tsw_status get_count(const json_t *value, const char *key, uint64_t *out, tsw_error *error) {
    int64_t number;
    TSW_TRY(get_step(value, key, &number, error));
    if (number < 0) return TSW_FAIL(error, TSW_ERR_FORMAT, "\"%s\" is negative", key);
    *out = (uint64_t)number;
    return TSW_OK;
}

static tsw_status get_text(const json_t *value, const char *key, tsw_chars *out, tsw_error *error) {
    *out = (tsw_chars){json_string_value(value), json_string_length(value)};
    return out->text ? TSW_OK : TSW_FAIL(error, TSW_ERR_FORMAT, "\"%s\" must be a string", key);
}

static tsw_status keep_text(tsw_rows *rows, const json_t *value, const char *key, const char **out,
                            tsw_error *error) {
    tsw_chars text;
    TSW_TRY(get_text(value, key, &text, error));
    if (!text.length) return TSW_OK;
    *out = tsw_region_text(&rows->names.region, text.text, text.length);
    return *out ? TSW_OK : tsw_no_memory(error);
}

static tsw_status unknown_key(const char *key, tsw_error *error) {
    return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "unknown key \"%.80s\"", key);
}

static tsw_status add_gap(tsw_rows *rows, json_t *object, tsw_error *error) {
    tsw_gap gap = {0};
    TSW_TRY(get_step(json_object_get(object, "lower"), "lower", &gap.lower, error));
    TSW_TRY(get_step(json_object_get(object, "upper"), "upper", &gap.upper, error));
    if (json_object_size(object) > 2) {
        TSW_TRY(get_count(json_object_get(object, "begin"), "begin", &gap.begin, error));
        TSW_TRY(get_count(json_object_get(object, "end"), "end", &gap.end, error));
    }
    if (json_object_size(object) > 4)
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED, "a gap has only lower, upper, begin and end");
    return TSW_PUSH(&rows->allocator, rows->gaps, gap) ? TSW_OK : tsw_no_memory(error);
}

static tsw_status read_field(tsw_rows *rows, const char *key, const json_t *value, tsw_row *row,
                             tsw_error *error) {
    size_t index = 0;
    while (index < FIELDS && strcmp(key, fields[index].key)) index++;
    if (index == FIELDS) return unknown_key(key, error);
    if (index >= NEEDED_FIELDS && json_is_null(value)) return TSW_OK;
    void *target = (char *)row + fields[index].offset;
    if (fields[index].kind == TEXT) return get_text(value, key, target, error);
    if (fields[index].kind == STEP) return get_step(value, key, target, error);
    if (fields[index].kind == COUNT) return get_count(value, key, target, error);
    if (!json_is_array(value)) return TSW_FAIL(error, TSW_ERR_FORMAT, "\"gaps\" must be a list");
    for (size_t i = 0; i < json_array_size(value); i++)
        TSW_TRY(add_gap(rows, json_array_get(value, i), error));
    return TSW_OK;
}

static tsw_status add_buffer(tsw_rows *rows, json_t *object, tsw_error *error) {
    for (size_t i = 0; i < NEEDED_FIELDS; i++)
        if (!json_object_get(object, fields[i].key))
            return TSW_FAIL(error, TSW_ERR_FORMAT, "a buffer has no \"%s\"", fields[i].key);
    tsw_row row = {.offset = TSW_NO_OFFSET, .hint = TSW_NO_OFFSET};
    for (void *it = json_object_iter(object); it; it = json_object_iter_next(object, it))
        TSW_TRY(
            read_field(rows, json_object_iter_key(it), json_object_iter_value(it), &row, error));
    return tsw_rows_add(rows, &row, error);
}

static tsw_status add_step(tsw_rows *rows, json_t *value, tsw_error *error) {
    const char *name = NULL;
    TSW_TRY(keep_text(rows, value, "steps", &name, error));
    return TSW_PUSH(&rows->allocator, rows->steps, name) ? TSW_OK : tsw_no_memory(error);
}

static tsw_status read_list(plan_reader *reader,
                            tsw_status (*add)(tsw_rows *, json_t *, tsw_error *),
                            tsw_error *error) {
    TSW_TRY(expect(reader, '[', error));
    if (take(reader, ']')) return TSW_OK;
    do {
        json_t *item;
        TSW_TRY(take_value(reader, &item, error));
        tsw_status status = add(reader->rows, item, error);
        json_decref(item);
        TSW_TRY(status);
    } while (take(reader, ','));
    return expect(reader, ']', error);
}

static bool names_our_format(const json_t *value) {
    return json_is_string(value) && !strcmp(json_string_value(value), "tenstow-plan");
}

static tsw_status set_member(tsw_rows *rows, int key, const json_t *value, tsw_error *error) {
    tsw_table *table = &rows->table;
    uint64_t number;
    switch (key) {
    case FORMAT:
        if (names_our_format(value)) return TSW_OK;
        return TSW_FAIL(error, TSW_ERR_FORMAT, "\"format\" must be \"tenstow-plan\"");
    case VERSION:
        TSW_TRY(get_count(value, keys[key], &number, error));
        if (number == 1) return TSW_OK;
        return TSW_FAIL(error, TSW_ERR_UNSUPPORTED,
                        "this is version %" PRIu64 " of the format, and only 1 is known", number);
    case TITLE: return keep_text(rows, value, keys[key], &table->title, error);
    case STATUS: return keep_text(rows, value, keys[key], &table->status, error);
    case ARENA: return get_count(value, keys[key], &table->arena_bytes, error);
    case ALIGNMENT: return get_count(value, keys[key], &table->problem.alignment, error);
    default: return get_count(value, keys[key], &number, error); // The bound is worked out anew.
    }
}

static tsw_status read_member(plan_reader *reader, tsw_error *error) {
    json_t *value;
    int key = KEYS;
    tsw_status status = take_key(reader, &value, &key, error);
    if (status == TSW_OK && key == KEYS) status = unknown_key(json_string_value(value), error);
    json_decref(value);
    TSW_TRY(status);
    if (reader->seen >> key & 1)
        return TSW_FAIL(error, TSW_ERR_FORMAT, "duplicate key \"%s\"", keys[key]);
    reader->seen |= 1u << key;
    if (key == BUFFERS) return read_list(reader, add_buffer, error);
    if (key == STEPS) return read_list(reader, add_step, error);
    TSW_TRY(take_value(reader, &value, error));
    status = set_member(reader->rows, key, value, error);
    json_decref(value);
    return status;
}

static tsw_status read_plan(plan_reader *reader, tsw_error *error) {
    TSW_TRY(expect(reader, '{', error));
    do TSW_TRY(read_member(reader, error));
    while (take(reader, ','));
    TSW_TRY(expect(reader, '}', error));
    for (int key = FORMAT; key <= BUFFERS; key++)
        if (!(reader->seen >> key & 1))
            return TSW_FAIL(error, TSW_ERR_FORMAT, "the plan has no \"%s\"", keys[key]);
    take(reader, '\0');
    if (reader->at == reader->end) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_FORMAT, "text follows the end of the plan");
}

tsw_status tsw_plan_json_read(tsw_chars text, tsw_rows *rows, tsw_error *error) {
    plan_reader reader = {.at = text.text, .end = text.text + text.length, .rows = rows};
    tsw_status status = read_plan(&reader, error);
    if (status == TSW_OK) return TSW_OK;
    size_t line = 1;
    for (const char *at = text.text; at < reader.blame; at++) line += *at == '\n';
    if (!reader.seen)
        return TSW_FAIL_IN(error, status, "line %zu: not a plan, which has \"buffers\"", line);
    return TSW_FAIL_IN(error, status, "line %zu", line);
}

bool tsw_table_is_json(const void *data, size_t size) {
    tsw_chars text = tsw_chars_of_file(data, size);
    plan_reader reader = {.at = text.text, .end = text.text + text.length};
    for (int member = 0; member < KEYS && take(&reader, member ? ',' : '{'); member++) {
        json_t *value;
        int key = KEYS;
        tsw_status status = take_key(&reader, &value, &key, NULL);
        json_decref(value);
        if (status != TSW_OK || key == KEYS) return false;
        if (key == BUFFERS || key == STEPS) return true;
        if (take_value(&reader, &value, NULL) != TSW_OK) return false;
        bool ours = names_our_format(value);
        json_decref(value);
        if (key == FORMAT) return ours;
    }
    return false;
}
