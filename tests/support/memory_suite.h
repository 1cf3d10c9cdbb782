// What every memory must do. It needs no test library, so it builds on a bare GPU machine.
#ifndef TENSTOW_TESTS_MEMORY_SUITE_H
#define TENSTOW_TESTS_MEMORY_SUITE_H

#include <stdio.h>
#include <string.h>

#include "tenstow/tensor.h"

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            printf("%s:%d: not true: %s\n", __FILE__, __LINE__, #condition);                       \
            return false;                                                                          \
        }                                                                                          \
    } while (0)

enum { SUITE_BYTES = 5000 };

static inline tsw_span suite_pattern(unsigned char bytes[SUITE_BYTES], unsigned seed) {
    for (unsigned i = 0; i < SUITE_BYTES; i++) bytes[i] = (unsigned char)(i * 7 + i / 251 + seed);
    return (tsw_span){bytes, 0, SUITE_BYTES};
}

static inline bool suite_holds(const tsw_memory *memory, tsw_span span, const void *expected) {
    unsigned char found[SUITE_BYTES];
    EXPECT(!tsw_memory_copy(tsw_memory_cpu(), suite_pattern(found, 99), memory, span, NULL));
    return !memcmp(found, expected, span.bytes);
}

static inline bool suite_allocates(const tsw_memory *memory) {
    unsigned char bytes[SUITE_BYTES];
    tsw_span spans[6], none;
    for (unsigned i = 0; i < 6; i++) {
        EXPECT(!tsw_memory_allocate(memory, 1 + i * 999, &spans[i], NULL));
        EXPECT(spans[i].bytes == 1 + i * 999);
        uintptr_t base = memory->device == TSW_DEVICE_OPENCL ? 0 : (uintptr_t)spans[i].handle;
        EXPECT((base + spans[i].offset) % memory->alignment == 0);
        tsw_span source = tsw_span_part(suite_pattern(bytes, i), 0, spans[i].bytes);
        EXPECT(!tsw_memory_copy(memory, spans[i], tsw_memory_cpu(), source, NULL));
    }
    for (unsigned i = 0; i < 6; i++) {
        EXPECT(suite_holds(memory, spans[i], suite_pattern(bytes, i).handle));
        tsw_memory_free(memory, spans[i]);
    }
    EXPECT(!tsw_memory_allocate(memory, 0, &none, NULL) && !none.handle && !none.bytes);
    tsw_memory_free(memory, none);
    EXPECT(tsw_memory_allocate(memory, (uint64_t)1 << 60, &none, NULL) == TSW_ERR_NO_MEMORY);
    EXPECT(tsw_memory_allocate(memory, UINT64_MAX, &none, NULL) == TSW_ERR_NO_MEMORY);
    return !none.handle;
}

// Parts at odd offsets, copied without waiting, arrive in order and leave their neighbours alone.
static inline bool suite_copies(const tsw_memory *memory, const tsw_memory *other) {
    const tsw_memory *cpu = tsw_memory_cpu();
    unsigned char first[SUITE_BYTES], second[SUITE_BYTES];
    tsw_span a, b;
    EXPECT(!tsw_memory_allocate(memory, SUITE_BYTES, &a, NULL));
    EXPECT(!tsw_memory_allocate(other, SUITE_BYTES, &b, NULL));
    EXPECT(!tsw_memory_copy_async(memory, a, cpu, suite_pattern(first, 1), NULL));
    EXPECT(!tsw_memory_copy(other, b, cpu, suite_pattern(second, 2), NULL));
    EXPECT(!tsw_memory_copy_async(memory, tsw_span_part(a, 3001, 900), memory,
                                  tsw_span_part(a, 13, 777), NULL));
    EXPECT(!tsw_memory_copy(other, tsw_span_part(b, 5, 2000), memory, tsw_span_part(a, 2990, 1000),
                            NULL));
    EXPECT(!tsw_memory_finish(memory, NULL));
    memcpy(first + 3001, first + 13, 777);
    memcpy(second + 5, first + 2990, 1000);
    EXPECT(suite_holds(memory, a, first) && suite_holds(other, b, second));
    EXPECT(tsw_memory_copy(memory, tsw_span_part(a, 0, 9), other, b, NULL) == TSW_ERR_MISMATCH);
    EXPECT(!tsw_memory_copy(memory, a, other, tsw_span_part(b, 0, 0), NULL));
    EXPECT(suite_holds(memory, a, first));
    tsw_memory_free(memory, a);
    tsw_memory_free(other, b);
    return true;
}

static inline bool suite_maps(const tsw_memory *memory) {
    unsigned char expected[SUITE_BYTES], source[SUITE_BYTES];
    tsw_span span;
    tsw_mapping mapping;
    suite_pattern(expected, 3);
    EXPECT(!tsw_memory_allocate(memory, SUITE_BYTES, &span, NULL));
    EXPECT(!tsw_memory_copy_async(memory, span, tsw_memory_cpu(), suite_pattern(source, 3), NULL));
    for (tsw_access access = TSW_READ; access <= (TSW_READ | TSW_WRITE); access++) {
        size_t start = 101 * access, written = access == TSW_WRITE ? 300 : 10;
        EXPECT(!tsw_memory_map(memory, tsw_span_part(span, start, 300), access, &mapping, NULL));
        if (access & TSW_READ) EXPECT(!memcmp(mapping.data, expected + start, 300));
        if (access & TSW_WRITE)
            memcpy(mapping.data, memset(expected + start, 0xEE, written), written);
        EXPECT(!tsw_memory_unmap(&mapping, NULL) && !mapping.data);
        EXPECT(suite_holds(memory, span, expected));
    }
    EXPECT(!tsw_memory_map(memory, tsw_span_part(span, 0, 0), TSW_READ, &mapping, NULL));
    EXPECT(!tsw_memory_unmap(&mapping, NULL));
    EXPECT(tsw_memory_map(memory, span, 0, &mapping, NULL) == TSW_ERR_ARGUMENT);
    tsw_memory_free(memory, span);
    return true;
}

static inline bool suite_holds_tensors(const tsw_memory *memory) {
    int32_t values[] = {1, 2, 3, 4, 5, 6};
    tsw_tensor host, tensor, rows;
    tsw_bytes text = {.allocator = memory->allocator};
    EXPECT(!tsw_tensor_wrap(&host, NULL, TSW_I32, TSW_SHAPE(3, 2), values, NULL));
    EXPECT(!tsw_tensor_allocate(&tensor, "t", TSW_I32, host.shape, memory, NULL));
    EXPECT(!tsw_tensor_copy(&tensor, &host, NULL) && !tsw_tensor_slice(&tensor, 1, 2, &rows, NULL));
    EXPECT(!tsw_tensor_format(&rows, &text, NULL) && strstr(text.data, "= [[3, 4], [5, 6]]"));
    EXPECT(!tsw_tensor_data(&rows, TSW_I32, NULL) ==
           !tsw_device_can_address(TSW_DEVICE_CPU, memory));
    tsw_bytes_release(&text);
    tsw_tensor_release(&tensor);
    return true;
}

// Tests `memory`, and copies from it to `other`. Prints the first check that fails.
static inline bool memory_conforms(const tsw_memory *memory, const tsw_memory *other) {
    return suite_allocates(memory) && suite_copies(memory, memory) && suite_copies(memory, other) &&
           suite_maps(memory) && suite_holds_tensors(memory);
}

#endif
