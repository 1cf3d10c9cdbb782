#include "model/configuration.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/json.h"
#include "tenstow/format.h"

typedef struct reader {
    json_t *roots[TSW_CONFIG_COUNT];
    const tsw_allocator *allocator;
    tsw_configuration *out;
    tsw_error *error;
} reader;

typedef struct setting {
    json_t *value; // NULL if it is absent or null.
    const char *key;
    int file;
} setting;

const char *tsw_configuration_name(int file) {
    static const char *const names[] = {"genai_config.json", "generation_config.json",
                                        "config.json"};
    return names[file];
}

static setting find_in(const reader *r, int file, const char *key) {
    const char *section = file == TSW_GENAI_CONFIG ? "model" : "text_config";
    json_t *value = json_object_get(r->roots[file], key);
    if (!value) value = json_object_get(json_object_get(r->roots[file], section), key);
    return (setting){json_is_null(value) ? NULL : value, key, file};
}

static setting find(const reader *r, const char *key) {
    setting found = {0};
    for (int file = 0; file < TSW_CONFIG_COUNT && !found.value; file++)
        found = find_in(r, file, key);
    return found;
}

static tsw_status refuse(const reader *r, setting s, const char *expected) {
    return TSW_FAIL(r->error, TSW_ERR_FORMAT, "%s: \"%s\" must be %s",
                    tsw_configuration_name(s.file), s.key, expected);
}

static tsw_status push(const reader *r, tsw_token_ids *ids, int64_t id) {
    return TSW_PUSH(r->allocator, *ids, id) ? TSW_OK : tsw_no_memory(r->error);
}

static tsw_status add_id(const reader *r, setting s, const json_t *value, tsw_token_ids *ids) {
    int64_t id;
    if (!tsw_json_integer(value, &id) || id < 0 || id > INT32_MAX)
        return refuse(r, s, "made of token ids, which are whole numbers from 0");
    return push(r, ids, id);
}

// One id, a list of them, or the values of an object.
static tsw_status add_ids(const reader *r, setting s, tsw_token_ids *ids) {
    for (size_t i = 0; i < json_array_size(s.value); i++)
        TSW_TRY(add_id(r, s, json_array_get(s.value, i), ids));
    for (void *at = json_object_iter(s.value); at; at = json_object_iter_next(s.value, at))
        TSW_TRY(add_id(r, s, json_object_iter_value(at), ids));
    bool is_one = s.value && !json_is_array(s.value) && !json_is_object(s.value);
    return is_one ? add_id(r, s, s.value, ids) : TSW_OK;
}

static tsw_status read_barred(const reader *r) {
    TSW_TRY(add_ids(r, find(r, "suppress_tokens"), &r->out->barred));
    TSW_TRY(add_ids(r, find(r, "begin_suppress_tokens"), &r->out->barred_at_start));
    setting words = find(r, "bad_words_ids");
    for (size_t i = 0; i < json_array_size(words.value); i++) {
        const json_t *word = json_array_get(words.value, i);
        if (json_array_size(word) == 1)
            TSW_TRY(add_id(r, words, json_array_get(word, 0), &r->out->barred));
    }
    return TSW_OK;
}

// Whisper leaves the language null, or names none of its ids, for the model to find it.
static tsw_status read_forced(const reader *r, setting forced) {
    tsw_token_ids *start = &r->out->start;
    if (forced.value && !json_is_array(forced.value)) return refuse(r, forced, "a list");
    for (size_t i = 0; i < json_array_size(forced.value); i++) {
        const json_t *pair = json_array_get(forced.value, i), *id = json_array_get(pair, 1);
        int64_t place;
        if (json_array_size(pair) != 2 || !tsw_json_integer(json_array_get(pair, 0), &place) ||
            place != (int64_t)start->count)
            return refuse(r, forced, "a list of [position, id] that counts up from 1");
        bool detects = json_is_null(id) && r->out->languages.count && place == 1;
        TSW_TRY(detects ? push(r, start, TSW_DETECTED_LANGUAGE) : add_id(r, forced, id, start));
    }
    if (start->count > 1 || !r->out->languages.count) return TSW_OK;
    TSW_TRY(push(r, start, TSW_DETECTED_LANGUAGE));
    setting task = find(r, "task_to_id");
    task.value = json_object_get(task.value, "transcribe");
    return add_ids(r, task, start);
}

static tsw_status read_start(const reader *r) {
    tsw_token_ids *start = &r->out->start;
    setting first = find(r, "decoder_start_token_id"), plain = find(r, "no_timestamps_token_id");
    if (!first.value) return TSW_OK;
    TSW_TRY(add_id(r, first, first.value, start));
    TSW_TRY(add_ids(r, find(r, "lang_to_id"), &r->out->languages));
    TSW_TRY(read_forced(r, find(r, "forced_decoder_ids")));
    if (start->count == 1) TSW_TRY(add_ids(r, find(r, "forced_bos_token_id"), start));
    if (!plain.value) return TSW_OK;
    TSW_TRY(add_id(r, plain, plain.value, start));
    if (start->items[start->count - 1] == start->items[start->count - 2]) start->count--;
    return TSW_OK;
}

static tsw_status read_context(const reader *r) {
    static const char *const keys[] = {"context_length", "max_target_positions",
                                       "max_position_embeddings", "n_positions"};
    // T5 has the last for the length that it was trained on, and is not limited to that.
    const json_t *has_encoder = find(r, "is_encoder_decoder").value;
    size_t count = TSW_LENGTH(keys) - json_is_true(has_encoder);
    for (size_t i = 0; i < count; i++) {
        setting s = find(r, keys[i]);
        if (!s.value) continue;
        if (tsw_json_integer(s.value, &r->out->context_tokens) && r->out->context_tokens > 0) break;
        return refuse(r, s, "a whole number above 0");
    }
    return TSW_OK;
}

static bool stays_inside(const char *path) {
    for (const char *at = path; (at = strstr(at, "..")); at++)
        if ((at == path || at[-1] == '/') && (!at[2] || at[2] == '/')) return false;
    return *path && *path != '/';
}

static tsw_status read_decoder_file(const reader *r) {
    setting s = {json_object_get(find_in(r, TSW_GENAI_CONFIG, "decoder").value, "filename"),
                 "filename", TSW_GENAI_CONFIG};
    const char *name = json_string_value(s.value);
    if (!s.value) return TSW_OK;
    if (!name || !stays_inside(name) || strlen(name) >= sizeof r->out->decoder_file)
        return refuse(r, s, "the name of a file within the folder");
    memcpy(r->out->decoder_file, name, strlen(name) + 1);
    return TSW_OK;
}

// Python writes Infinity and NaN, as in Mamba 2's "time_step_limit", and JSON has neither. They
// become empty strings of the same width, which no key that is read accepts.
static void blank_non_numbers(char *text, size_t size) {
    static const char *const words[] = {"-Infinity", "Infinity", "NaN"};
    bool quoted = false;
    for (size_t at = 0; at < size; at++) {
        for (size_t i = 0; !quoted && i < TSW_LENGTH(words); i++) {
            size_t length = strlen(words[i]);
            if (length > size - at || memcmp(text + at, words[i], length) != 0) continue;
            memset(text + at, ' ', length);
            text[at] = text[at + 1] = '"';
        }
        quoted ^= text[at] == '"';
        at += text[at] == '\\';
    }
}

static tsw_status load(reader *r, tsw_configuration_text text, json_t **out_root) {
    TSW_TRY(tsw_format_expect(text.data, text.size, TSW_FORMAT_JSON, r->error));
    char *copy = TSW_NEW(r->allocator, char, text.size);
    if (!copy) return tsw_no_memory(r->error);
    memcpy(copy, text.data, text.size);
    blank_non_numbers(copy, text.size);
    tsw_status status = tsw_json_load(copy, text.size, 0, out_root, r->error);
    tsw_free(r->allocator, copy);
    if (status || json_is_object(*out_root)) return status;
    return TSW_FAIL(r->error, TSW_ERR_FORMAT, "it is not a JSON object");
}

static tsw_status read_all(reader *r, const tsw_configuration_text *texts) {
    for (int file = 0; file < TSW_CONFIG_COUNT; file++) {
        if (!texts[file].data) continue;
        tsw_status status = load(r, texts[file], &r->roots[file]);
        if (status) return TSW_FAIL_IN(r->error, status, "%s", tsw_configuration_name(file));
        TSW_TRY(add_ids(r, find_in(r, file, "eos_token_id"), &r->out->stop));
    }
    TSW_TRY(read_barred(r));
    TSW_TRY(read_start(r));
    TSW_TRY(read_context(r));
    return read_decoder_file(r);
}

tsw_status tsw_configuration_read(const tsw_configuration_text texts[TSW_CONFIG_COUNT],
                                  const tsw_allocator *allocator, tsw_configuration *out,
                                  tsw_error *error) {
    *out = (tsw_configuration){0};
    reader r = {.allocator = allocator, .out = out, .error = error};
    tsw_status status = read_all(&r, texts);
    for (int file = 0; file < TSW_CONFIG_COUNT; file++) json_decref(r.roots[file]);
    return status;
}

void tsw_configuration_release(tsw_configuration *c, const tsw_allocator *allocator) {
    tsw_token_ids *lists[] = {&c->stop, &c->languages, &c->start, &c->barred, &c->barred_at_start};
    for (size_t i = 0; i < TSW_LENGTH(lists); i++) tsw_free(allocator, lists[i]->items);
    *c = (tsw_configuration){0};
}
