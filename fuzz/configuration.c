// The input is a model folder's three JSON files, with a NUL between them.
#include "model/configuration.h"

#include <string.h>

#include "fuzz.h"

static void check(const tsw_configuration *c) {
    const tsw_token_ids *lists[] = {&c->stop, &c->languages, &c->barred, &c->barred_at_start};
    for (size_t list = 0; list < sizeof lists / sizeof(tsw_token_ids *); list++)
        for (size_t i = 0; i < lists[list]->count; i++) FUZZ_CHECK(lists[list]->items[i] >= 0);
    for (size_t i = 0; i < c->start.count; i++)
        FUZZ_CHECK(c->start.items[i] >= 0 ||
                   (c->start.items[i] == TSW_DETECTED_LANGUAGE && i == 1 && c->languages.count));
    FUZZ_CHECK(c->context_tokens >= 0 && *c->decoder_file != '/');
    FUZZ_CHECK(strncmp(c->decoder_file, "../", 3) != 0 && !strstr(c->decoder_file, "/../"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tsw_configuration_text texts[TSW_CONFIG_COUNT] = {0};
    for (size_t file = 0, at = 0; file < TSW_CONFIG_COUNT && at < size; file++) {
        size_t length = strnlen((const char *)data + at, size - at);
        if (length) texts[file] = (tsw_configuration_text){data + at, length};
        at += length + 1;
    }
    tsw_configuration configuration;
    if (!tsw_configuration_read(texts, NULL, &configuration, NULL)) check(&configuration);
    tsw_configuration_release(&configuration, NULL);
    return 0;
}
