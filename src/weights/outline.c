// Nearly every weight shows within its first bytes that it is neither a mask nor another's copy, so
// only those are read. The rest are read to the end.
#include "weights/outline.h"

#include "base/arith.h"
#include "base/error.h"
#include "graph/edit/edit.h"
#include "graph/edit/shapes/band.h"

enum { HEAD_BYTES = 256, BUFFER_BYTES = 64 << 10 };

typedef struct outlining {
    tsw_model_source *source;
    char *buffer;
    tsw_names heads, contents;      // Digests, of a weight's first bytes and of all of them.
    TSW_ARRAY(uint32_t) first_with; // By head: a weight, or TSW_NO_ID once a second has it.
    tsw_error *error;
} outlining;

static tsw_status read_part(outlining *o, const tsw_source_weight *weight, uint64_t from,
                            size_t most, size_t *out_size) {
    *out_size = (size_t)TSW_MIN(weight->bytes - from, most);
    return tsw_source_read(o->source, weight, from, o->buffer, *out_size, o->error);
}

static void place(outlining *o, const tsw_source_weight *weight, const char *location,
                  uint64_t offset) {
    tsw_ir_relocate(&o->source->onnx->ir, weight->id,
                    (ir_storage){IR_EXTERNAL, .location = location, .offset = offset});
}

static tsw_status number(outlining *o, tsw_names *digests, tsw_digest digest, uint32_t *out_id) {
    *out_id = tsw_names_intern(digests, (const char *)&digest, sizeof digest);
    return *out_id == TSW_NO_ID ? tsw_no_memory(o->error) : TSW_OK;
}

// The offsets below the number of weights are for those that are not compared.
static tsw_status place_by_contents(outlining *o, const tsw_source_weight *weight) {
    tsw_hasher *hasher = tsw_hasher_create();
    if (!hasher) return tsw_no_memory(o->error);
    tsw_status status = TSW_OK;
    size_t size;
    for (uint64_t done = 0; !status && done < weight->bytes; done += size) {
        status = read_part(o, weight, done, BUFFER_BYTES, &size);
        tsw_hasher_add(hasher, o->buffer, size);
    }
    tsw_digest digest = tsw_hasher_finish(hasher);
    uint32_t id;
    TSW_TRY(status);
    TSW_TRY(number(o, &o->contents, digest, &id));
    place(o, weight, TSW_NOWHERE, o->source->weights.count + id);
    return TSW_OK;
}

static tsw_status compare(outlining *o, uint32_t index, tsw_digest head) {
    const tsw_source_weight *weights = o->source->weights.items;
    uint32_t id;
    TSW_TRY(number(o, &o->heads, head, &id));
    if (id == o->first_with.count)
        return TSW_PUSH(&o->source->allocator, o->first_with, index) ? TSW_OK
                                                                     : tsw_no_memory(o->error);
    uint32_t *first = &o->first_with.items[id];
    if (*first != TSW_NO_ID) TSW_TRY(place_by_contents(o, &weights[*first]));
    *first = TSW_NO_ID;
    return place_by_contents(o, &weights[index]);
}

static bool is_read_in_a_body(const tsw_ir *ir, uint32_t value) {
    TSW_IR_EACH_USE(ir, value, use) {
        if (use->node != TSW_NO_ID && ir->nodes.items[use->node].subgraph) return true;
    }
    return false;
}

static tsw_status describe(outlining *o, uint32_t index) {
    const tsw_source_weight *weight = &o->source->weights.items[index];
    const tsw_ir *ir = &o->source->onnx->ir;
    uint32_t value = ir->tensors.items[weight->id].value;
    place(o, weight, TSW_NOWHERE, index);
    if (value == TSW_NO_ID || ir->value_details.items[value].ambiguous) return TSW_OK;

    size_t size;
    TSW_TRY(read_part(o, weight, 0, HEAD_BYTES, &size));
    tsw_digest head = tsw_digest_of(o->buffer, size);
    band_scan scan = tsw_band_scan_start(&ir->values.items[value].spec);
    tsw_band_scan_add(&scan, o->buffer, size);
    for (uint64_t done = size; scan.holds && done < weight->bytes; done += size) {
        TSW_TRY(read_part(o, weight, done, BUFFER_BYTES, &size));
        tsw_band_scan_add(&scan, o->buffer, size);
    }
    if (!scan.holds) return is_read_in_a_body(ir, value) ? compare(o, index, head) : TSW_OK;
    place(o, weight, tsw_band_location(scan.band).text, 0);
    return TSW_OK;
}

tsw_status tsw_source_outline(tsw_model_source *source, tsw_bytes *out_outline, tsw_error *error) {
    const tsw_allocator *allocator = &source->allocator;
    outlining o = {source, TSW_NEW(allocator, char, BUFFER_BYTES),
                   .heads.region.allocator = *allocator, .contents.region.allocator = *allocator,
                   .error = error};
    tsw_status status = o.buffer ? TSW_OK : tsw_no_memory(error);
    for (uint32_t i = 0; !status && i < source->weights.count; i++) status = describe(&o, i);
    tsw_free(allocator, o.buffer);
    tsw_free(allocator, o.first_with.items);
    tsw_names_release(&o.heads);
    tsw_names_release(&o.contents);
    return status ? status : tsw_onnx_write(source->onnx, out_outline, error);
}
