// The build of TFLM that a model is for: its kernel library, its structures' sizes and its speed.
#ifndef TENSTOW_FIT_PLATFORM_H
#define TENSTOW_FIT_PLATFORM_H

#include "tenstow/micro.h"

enum { TFLM_ALIGNMENT = 16 };

// The sizes of TFLM's structures, in bytes.
typedef struct tsw_record_sizes {
    uint16_t pointer;
    uint16_t interpreter; // The allocators and the planner.
    uint16_t subgraph, tensor, op, resource;
    uint16_t full_tensor, quantization; // What an input or output has, and what Prepare borrows.
    uint16_t scratch_request, allocation_info, planner_entry; // Held only while TFLM plans.
} tsw_record_sizes;

// What integer kernels execute, in sixteenths of an instruction.
typedef struct tsw_kernel_speeds {
    struct tsw_window_speeds {
        uint16_t mac, result, tap; // The last is for each pixel that a window reads.
    } convolution, depthwise;
    uint16_t pooled, element, padded; // For each element pooled, computed one by one, or padded.
} tsw_kernel_speeds;

typedef struct tsw_platform {
    tsw_kernels kernels;
    tsw_target target;
    bool dsp, helium;           // The builds of CMSIS-NN that it stands for.
    const char *assumptions[2]; // The second is for a model with operators whose memory is a guess.
    const tsw_record_sizes *sizes;
    const tsw_kernel_speeds *speeds;
} tsw_platform;

// A target brings its own kernels, so with one `kernels` must be those or zero. The platform is
// static.
tsw_status tsw_platform_find(tsw_kernels kernels, tsw_target target,
                             const tsw_platform **out_platform, tsw_error *error);

// The chips that a model for a platform without a target may end up on, one at a time. Start with
// NULL.
const tsw_platform *tsw_platform_next_chip(const tsw_platform *platform, const tsw_platform *chip);

#endif
