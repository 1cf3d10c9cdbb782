// The 71 tensors of a 32-layer LLM in TensorRT Edge-LLM, with small caches.
#ifndef TENSTOW_TESTS_LLM_LAYOUT_H
#define TENSTOW_TESTS_LLM_LAYOUT_H

#include "tenstow/registry.h"

enum { BATCH, SEQUENCE, SELECT, START, CAPACITY, ROPE_BATCH, PAGES, LLM_SYMBOLS };
enum { LLM_SPECS = 9, LLM_TENSORS = 71 };

static const tsw_symbol llm_symbols[LLM_SYMBOLS] = {
    {"batch", 1, 4, true}, {"sequence", 1, 16, true},  {"select", 1, 4, true},
    {"start", 0, 4, true}, {"capacity", 1, 300, true}, {"rope_batch", 1, 4, true},
    {"pages", 1, 2, true},
};

// clang-format off
#define N(value) {.extent = (value)}
#define E(text) {.expression = (text)}
static const tsw_spec llm_specs[LLM_SPECS] = {
    {"inputs_embeds", TSW_F16, .rank = 3, .dims = {E("batch"), E("sequence"), N(64)}},
    {"logits", TSW_F32, TSW_OUTPUT, .rank = 2, .dims = {E("batch"), N(1000)}},
    {"context_lengths", TSW_I32, .rank = 1, .dims = {E("batch")}},
    {"last_token_ids", TSW_I64, .rank = 2, .dims = {E("batch"), E("select")}},
    {"kvcache_start_index", TSW_I32, .rank = 1, .dims = {E("start")}},
    {"kv_page_table", TSW_I32, .rank = 3, .dims = {E("batch"), N(2), E("ceil(capacity/128)")}},
    {"rope_rotary_cos_sin", TSW_F32, .rank = 3, .dims = {E("rope_batch"), E("capacity"), N(8)}},
    {"past_key_values_%d", TSW_F16, .layers = 32, .rank = 5,
     .dims = {N(2), E("pages"), N(128), N(2), N(8)}},
    {"present_key_values_%d", TSW_F16, TSW_OUTPUT, .layers = 32, .rank = 5,
     .dims = {N(2), E("pages"), N(128), N(2), N(8)}},
};
#undef N
#undef E
// clang-format on

#endif
