// What the JSON files beside a decoder say about generating with it. The keys are those that
// transformers and onnxruntime-genai write.
#ifndef TENSTOW_MODEL_CONFIGURATION_H
#define TENSTOW_MODEL_CONFIGURATION_H

#include "base/alloc.h"

// Where a key is in several of these, the first counts. Stop ids are taken from all.
enum { TSW_GENAI_CONFIG, TSW_GENERATION_CONFIG, TSW_MODEL_CONFIG, TSW_CONFIG_COUNT };
const char *tsw_configuration_name(int file);

typedef struct tsw_token_ids {
    int64_t *items;
    size_t count, capacity;
} tsw_token_ids;

// Among the start ids: the language that the model finds likeliest after the ids before it.
#define TSW_DETECTED_LANGUAGE (-1)

typedef struct tsw_configuration {
    tsw_token_ids stop, languages;
    tsw_token_ids start;                   // How a decoder begins after its encoder.
    tsw_token_ids barred, barred_at_start; // Never picked, and not picked first.
    int64_t context_tokens;                // Zero if none is given.
    char decoder_file[256];                // Within the folder. Empty if none is named.
} tsw_configuration;

typedef struct tsw_configuration_text {
    const void *data; // NULL if there is no such file.
    size_t size;
} tsw_configuration_text;

// Messages start with the file's name. Release the result even after a failure.
tsw_status tsw_configuration_read(const tsw_configuration_text texts[TSW_CONFIG_COUNT],
                                  const tsw_allocator *allocator, tsw_configuration *out,
                                  tsw_error *error);
void tsw_configuration_release(tsw_configuration *configuration, const tsw_allocator *allocator);

#endif
