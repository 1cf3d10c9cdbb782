// Picks a token from one position's logits.
#ifndef TENSTOW_GENERATE_SAMPLER_H
#define TENSTOW_GENERATE_SAMPLER_H

#include "model/configuration.h"
#include "tenstow/generate.h"

// Scratch space. Set `allocator`; zero the rest.
typedef struct tsw_sampler {
    const tsw_allocator *allocator;
    TSW_ARRAY(float) scores;
    TSW_ARRAY(uint32_t) order;
} tsw_sampler;

typedef struct tsw_draw {
    const tsw_generate_options *options;
    int64_t position;
    const tsw_token_ids *barred[2]; // Either may be NULL.
} tsw_draw;

tsw_status tsw_sampling_check(const tsw_generate_options *options, tsw_error *error);
tsw_status tsw_sampler_pick(tsw_sampler *sampler, const tsw_tensor *logits, tsw_draw draw,
                            int64_t *out_id, tsw_error *error);
void tsw_sampler_release(tsw_sampler *sampler);

#endif
