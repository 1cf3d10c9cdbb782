// Every guess that tenstow makes from the name of a tensor or a dimension. The names are those that
// optimum, onnxruntime-genai, TensorRT Edge-LLM and ONNX Runtime's converters write.
#ifndef TENSTOW_MODEL_NAMES_H
#define TENSTOW_MODEL_NAMES_H

#include "tenstow/registry.h"

// What a decoder's tensor is for. A generator builds the inputs before TSW_ROLE_BUILT_COUNT.
typedef enum tsw_role {
    TSW_ROLE_IDS,
    TSW_ROLE_MASK,
    TSW_ROLE_POSITIONS,
    TSW_ROLE_CACHE_POSITIONS,
    TSW_ROLE_USE_CACHE,
    TSW_ROLE_LOGITS_TO_KEEP,
    TSW_ROLE_BUILT_COUNT,
    TSW_ROLE_EMBEDDINGS = TSW_ROLE_BUILT_COUNT,
    TSW_ROLE_ENCODED,      // What an encoder has made of its input,
    TSW_ROLE_ENCODER_MASK, // and the mask that it was given.
    TSW_ROLE_LOGITS,       // The one output.
} tsw_role;

const char *tsw_role_name(tsw_role role);
// The tensor with that role, or TSW_NO_ID. An input never has an output's role, nor the reverse.
uint32_t tsw_role_find(const tsw_registry *registry, tsw_role role);

// The input that `output` would be fed back as, or TSW_NO_ID. Neither is in a pair yet.
uint32_t tsw_guess_past_of(const tsw_registry *registry, uint32_t output);
// The same for an output of another model, by its name.
uint32_t tsw_guess_past_named(const tsw_registry *registry, const char *output, bool unpaired);

bool tsw_guess_is_cache(const char *input);           // State that gains positions.
bool tsw_guess_is_cross_attention(const char *input); // A cache of the encoder's positions.
bool tsw_guess_is_mask(const char *input);
bool tsw_guess_is_past_length(const char *dimension);

// What a caller may call the outer dimension, whatever the model calls it.
#define TSW_ANY_BATCH "batch"

#endif
