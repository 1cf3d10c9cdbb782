// What the builder's tests share.
#ifndef TENSTOW_TESTS_BUILDER_FIXTURES_H
#define TENSTOW_TESTS_BUILDER_FIXTURES_H

#include "support/check.h"
#include "tenstow/schedule.h"

// The 32-bit tests run under an emulator that is some forty times slower, so they do less.
enum { SHRINK = SIZE_MAX > UINT32_MAX ? 1 : 8 };

// A stand-in for a device: the host cannot address it, so mapping stages a copy.
typedef struct fake_device {
    tsw_memory memory;
    long allocations, finishes;
} fake_device;

fake_device fake_device_make(const tsw_allocator *allocator);

tsw_value value_of(const char *name, tsw_value_kind kind, tsw_dtype dtype, tsw_shape shape);
tsw_value bytes_value(int64_t bytes); // A nameless activation of uint8.

// Adds a uint8 tensor of one dimension, and returns its id.
uint32_t add_expression(tsw_registry *registry, const char *name, const char *expression);

typedef struct workbench {
    tsw_backend *backend;
    tsw_builder *builder;
} workbench;

workbench workbench_open(const tsw_memory *memory, const tsw_builder_options *options);
void workbench_close(workbench *bench);
// Registers `value`, and claims it.
void claim(const workbench *bench, uint32_t operand, tsw_value value);
void release(const workbench *bench, uint32_t operand);
uint8_t *address_of(const workbench *bench, uint32_t operand); // Which must have storage.

#define IDS(...)                                                                                   \
    ((tsw_ids){(const uint32_t[]){__VA_ARGS__},                                                    \
               sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t)})

#endif
