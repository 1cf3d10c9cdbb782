#include "fit/platform.h"

#include <string.h>

#include "base/arith.h"
#include "base/error.h"

// TFLM's x86-64 build for Python, which has the recording allocator.
static const tsw_record_sizes wide = {.pointer = 8,
                                      .interpreter = 480,
                                      .subgraph = 24,
                                      .tensor = 24,
                                      .op = 64,
                                      .resource = 40,
                                      .full_tensor = 64,
                                      .quantization = 32,
                                      .scratch_request = 16,
                                      .allocation_info = 32,
                                      .planner_entry = 40};

static const tsw_record_sizes narrow = {.pointer = 4,
                                        .interpreter = 144,
                                        .subgraph = 8,
                                        .tensor = 12,
                                        .op = 32,
                                        .resource = 28,
                                        .full_tensor = 32,
                                        .quantization = 20,
                                        .scratch_request = 12,
                                        .allocation_info = 24,
                                        .planner_entry = 40};

// Fitted to instruction counts on Arm. ESP-NN's vector kernels are taken to run as Helium's do.
static const tsw_kernel_speeds portable = {{290, 1800, 0}, {540, 60, 1400}, 500, 1300, 570};
static const tsw_kernel_speeds dsp = {{27, 600, 990}, {120, 0, 310}, 130, 1300, 5};
static const tsw_kernel_speeds helium = {{3, 240, 400}, {19, 120, 440}, 27, 220, 0};
static const tsw_kernel_speeds xtensa = {{3, 240, 400}, {19, 120, 440}, 27, 220, 570};

#define ASSUMES(what)                                                                              \
    { what, what ", with a guess for custom operators and BATCH_MATMUL" }
#define ANY_WIDTH " kernels and pointers of up to 64 bits"

// First one for each kernel library, and then one for each target.
static const tsw_platform platforms[] = {
    {TSW_KERNELS_REFERENCE, TSW_TARGET_ANY, false, false, ASSUMES("reference" ANY_WIDTH), &wide,
     &portable},
    {TSW_KERNELS_CMSIS_NN, TSW_TARGET_ANY, true, true, ASSUMES("CMSIS-NN" ANY_WIDTH), &wide,
     &helium},
    {TSW_KERNELS_ESP_NN, TSW_TARGET_ANY, false, false, ASSUMES("ESP-NN" ANY_WIDTH), &wide, &xtensa},
    {TSW_KERNELS_CMSIS_NN, TSW_TARGET_CORTEX_M4, true, false, ASSUMES("CMSIS-NN on a Cortex-M4"),
     &narrow, &dsp},
    {TSW_KERNELS_CMSIS_NN, TSW_TARGET_CORTEX_M7, true, false, ASSUMES("CMSIS-NN on a Cortex-M7"),
     &narrow, &dsp},
    {TSW_KERNELS_CMSIS_NN, TSW_TARGET_CORTEX_M55, false, true, ASSUMES("CMSIS-NN on a Cortex-M55"),
     &narrow, &helium},
    {TSW_KERNELS_ESP_NN, TSW_TARGET_ESP32_S3, false, false, ASSUMES("ESP-NN 1.2.3 on an ESP32-S3"),
     &narrow, &xtensa},
};

static const char *const kernel_names[] = {"reference", "cmsis-nn", "esp-nn"};
static const char *const target_names[] = {"any", "cortex-m4", "cortex-m7", "cortex-m55",
                                           "esp32-s3"};

static const tsw_platform *chip_of(tsw_target target) {
    return &platforms[TSW_LENGTH(kernel_names) + target - TSW_TARGET_CORTEX_M4];
}

const char *tsw_kernels_name(tsw_kernels kernels) {
    return kernels < TSW_LENGTH(kernel_names) ? kernel_names[kernels] : "unknown";
}

tsw_status tsw_kernels_parse(const char *name, tsw_kernels *out_kernels, tsw_error *error) {
    for (tsw_kernels i = 0; i < TSW_LENGTH(kernel_names); i++) {
        if (strcmp(name, kernel_names[i])) continue;
        *out_kernels = i;
        return TSW_OK;
    }
    return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                    "the kernels are reference, cmsis-nn or esp-nn, not \"%s\"", name);
}

static tsw_status check_kernels(tsw_kernels kernels, tsw_target target, tsw_error *error) {
    if (kernels == chip_of(target)->kernels) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_ARGUMENT, "the target %s has the kernels %s, not %s",
                    target_names[target], kernel_names[chip_of(target)->kernels],
                    kernel_names[kernels]);
}

tsw_status tsw_target_parse(const char *target, const char *kernels, tsw_target *out_target,
                            tsw_kernels *out_kernels, tsw_error *error) {
    *out_target = TSW_TARGET_ANY;
    *out_kernels = TSW_KERNELS_REFERENCE;
    if (kernels) TSW_TRY(tsw_kernels_parse(kernels, out_kernels, error));
    if (!target) return TSW_OK;
    for (tsw_target i = TSW_TARGET_CORTEX_M4; i < TSW_LENGTH(target_names); i++) {
        if (strcmp(target, target_names[i])) continue;
        if (kernels) TSW_TRY(check_kernels(*out_kernels, i, error));
        *out_target = i;
        *out_kernels = chip_of(i)->kernels;
        return TSW_OK;
    }
    return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                    "the targets are cortex-m4, cortex-m7, cortex-m55 and esp32-s3, not \"%s\"",
                    target);
}

tsw_status tsw_platform_find(tsw_kernels kernels, tsw_target target,
                             const tsw_platform **out_platform, tsw_error *error) {
    if (kernels >= TSW_LENGTH(kernel_names))
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "there are no kernels number %" PRIu32, kernels);
    if (target >= TSW_LENGTH(target_names))
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "there is no target number %" PRIu32, target);
    if (target && kernels) TSW_TRY(check_kernels(kernels, target, error));
    *out_platform = target ? chip_of(target) : &platforms[kernels];
    return TSW_OK;
}

const tsw_platform *tsw_platform_next_chip(const tsw_platform *platform, const tsw_platform *chip) {
    if (platform->target) return NULL;
    for (chip = chip ? chip + 1 : chip_of(TSW_TARGET_CORTEX_M4);
         chip < platforms + TSW_LENGTH(platforms); chip++)
        if (chip->kernels == platform->kernels || platform->kernels == TSW_KERNELS_REFERENCE)
            return chip;
    return NULL;
}
