#include "fixtures.h"

#include "base/alloc.h"

static tsw_status device_allocate(const tsw_memory *memory, uint64_t bytes, tsw_span *out_span,
                                  tsw_error *error) {
    ((fake_device *)memory)->allocations++;
    void *block = tsw_realloc(&memory->allocator, NULL, bytes, 1);
    if (!block) return tsw_error_set(error, TSW_ERR_NO_MEMORY, "the device is full");
    *out_span = (tsw_span){memset(block, 0xDD, (size_t)bytes), 0, bytes};
    return TSW_OK;
}

static void device_free(const tsw_memory *memory, tsw_span span) {
    tsw_free(&memory->allocator, span.handle);
}

static tsw_status device_copy(__attribute__((unused)) const tsw_memory *memory, tsw_span to,
                              tsw_span from, __attribute__((unused)) tsw_direction direction,
                              __attribute__((unused)) tsw_error *error) {
    memcpy((char *)to.handle + to.offset, (char *)from.handle + from.offset, (size_t)from.bytes);
    return TSW_OK;
}

static tsw_status device_finish(const tsw_memory *memory,
                                __attribute__((unused)) tsw_error *error) {
    ((fake_device *)memory)->finishes++;
    return TSW_OK;
}

fake_device fake_device_make(const tsw_allocator *allocator) {
    static const tsw_memory_ops ops = {device_allocate, device_free, device_copy,
                                       device_finish,   NULL,        NULL};
    return (fake_device){
        .memory = {&ops, TSW_DEVICE_OPENCL, 0, 128, tsw_allocator_keep(allocator)}};
}

tsw_value value_of(const char *name, tsw_value_kind kind, tsw_dtype dtype, tsw_shape shape) {
    return (tsw_value){.spec = tsw_spec_make(name, dtype, shape), .kind = kind};
}

tsw_value bytes_value(int64_t bytes) {
    return value_of(NULL, TSW_VALUE_ACTIVATION, TSW_U8, TSW_SHAPE(bytes));
}

uint32_t add_expression(tsw_registry *registry, const char *name, const char *expression) {
    tsw_error error;
    tsw_spec spec = {.name = name, .dtype = TSW_U8, .rank = 1, .dims = {{0, expression}}};
    uint32_t id;
    assert_ok(tsw_registry_add(registry, &spec, &id, &error));
    return id;
}

workbench workbench_open(const tsw_memory *memory, const tsw_builder_options *options) {
    tsw_error error;
    workbench bench;
    assert_ok(tsw_backend_create(&(tsw_backend_options){.memory = memory}, &bench.backend, &error));
    assert_ok(tsw_builder_create(bench.backend, options, &bench.builder, &error));
    return bench;
}

void workbench_close(workbench *bench) {
    tsw_builder_destroy(bench->builder);
    tsw_backend_destroy(bench->backend);
}

void claim(const workbench *bench, uint32_t operand, tsw_value value) {
    tsw_error error;
    assert_ok(tsw_builder_register(bench->builder, operand, &value, &error));
    assert_ok(tsw_builder_first_use(bench->builder, operand, &error));
}

void release(const workbench *bench, uint32_t operand) {
    tsw_error error;
    assert_ok(tsw_builder_last_use(bench->builder, operand, &error));
}

uint8_t *address_of(const workbench *bench, uint32_t operand) {
    tsw_error error;
    const tsw_tensor *tensor;
    assert_ok(tsw_builder_tensor(bench->builder, operand, &tensor, &error));
    return tsw_span_address(tensor->storage);
}
