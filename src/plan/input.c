#include "plan/input.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"

enum { MOST_HOLDS = 1 << 28 };

tsw_buffer_label tsw_input_label(const tsw_problem *problem, uint32_t buffer) {
    tsw_buffer_label label;
    const char *name = problem->names ? problem->names[buffer] : NULL;
    if (!name || !*name) {
        (void)snprintf(label.text, sizeof label.text, "#%" PRIu32, buffer);
        return label;
    }
    // Cut a long name at a whole character.
    size_t length = TSW_MIN(strlen(name), sizeof label.text - sizeof "\"...\"");
    while (length && ((unsigned char)name[length] & 0xC0) == 0x80) length--;
    (void)snprintf(label.text, sizeof label.text, "\"%.*s%s\"", (int)length, name,
                   name[length] ? "..." : "");
    return label;
}

static tsw_status check_gaps(const tsw_problem *problem, const tsw_buffer *buffer,
                             tsw_error *error) {
    if (buffer->first_gap > problem->gap_count ||
        buffer->gap_count > problem->gap_count - buffer->first_gap)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "its gaps lie outside the problem's %s gaps",
                        TSW_COUNT(problem->gap_count));
    int64_t step = buffer->lower;
    for (uint32_t i = 0; i < buffer->gap_count; i++) {
        const tsw_gap *gap = &problem->gaps[buffer->first_gap + i];
        const char *fault = NULL;
        if (gap->begin > gap->end || gap->end > buffer->size_bytes)
            fault = "holds bytes that are not a range within the buffer";
        if (gap->lower < step) fault = "starts before the previous gap ends";
        if (gap->lower < buffer->lower || gap->upper > buffer->upper)
            fault = "lies outside its lifetime";
        if (gap->lower > gap->upper) fault = "ends before it starts";
        if (fault)
            return TSW_FAIL(error, TSW_ERR_ARGUMENT, "its gap [%lld, %lld) %s",
                            (long long)gap->lower, (long long)gap->upper, fault);
        step = gap->upper;
    }
    return TSW_OK;
}

static tsw_status check_buffer(const tsw_problem *problem, const tsw_buffer *buffer,
                               tsw_error *error) {
    if (buffer->lower > buffer->upper)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "its lifetime [%lld, %lld) ends before it starts",
                        (long long)buffer->lower, (long long)buffer->upper);
    if (buffer->placement > TSW_PLACE_INSIDE)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "unknown placement %" PRIu32, buffer->placement);
    uint64_t offset = buffer->placement == TSW_PLACE_FREE ? 0 : buffer->offset;
    uint64_t end = offset + buffer->size_bytes;
    if ((offset | buffer->size_bytes | end | buffer->alignment) > TSW_MOST_BYTES)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "its size, end and alignment must be below 2^63");
    if (buffer->placement == TSW_PLACE_INSIDE) {
        if (buffer->parent >= problem->buffer_count)
            return TSW_FAIL(error, TSW_ERR_ARGUMENT, "its parent #%" PRIu32 " does not exist",
                            buffer->parent);
        uint64_t room = problem->buffers[buffer->parent].size_bytes;
        if (end > room)
            return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                            "it ends at byte %s of its parent %s, which has only %s",
                            TSW_COUNT(end), TSW_BUFFER(problem, buffer->parent), TSW_COUNT(room));
    }
    return buffer->gap_count ? check_gaps(problem, buffer, error) : TSW_OK;
}

static tsw_status find_roots(const tsw_problem *problem, tsw_root *roots, tsw_error *error) {
    for (uint32_t i = 0; i < problem->buffer_count; i++) roots[i].id = i;
    for (uint32_t i = 0; i < problem->buffer_count; i++) {
        const tsw_buffer *buffer = &problem->buffers[i];
        if (buffer->placement == TSW_PLACE_INSIDE &&
            !tsw_root_attach(roots, i, buffer->parent, buffer->offset))
            return TSW_FAIL(error, TSW_ERR_ARGUMENT, "buffer %s: it lies inside itself",
                            TSW_BUFFER(problem, i));
    }
    for (uint32_t i = 0; i < problem->buffer_count; i++) tsw_root_find(roots, i);
    return TSW_OK;
}

tsw_status tsw_input_read(tsw_input *input, const tsw_problem *problem,
                          const tsw_allocator *allocator, tsw_error *error) {
    *input = (tsw_input){.problem = problem};
    if (!problem || (problem->buffer_count && !problem->buffers) ||
        (problem->gap_count && !problem->gaps))
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "the problem, its buffers or its gaps are NULL");
    if (problem->alignment > TSW_MOST_BYTES)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "the alignment must be below 2^63");
    uint64_t holds = problem->buffer_count;
    bool families = false;
    for (uint32_t i = 0; i < problem->buffer_count && holds <= MOST_HOLDS; i++) {
        const tsw_buffer *buffer = &problem->buffers[i];
        tsw_status status = check_buffer(problem, buffer, error);
        if (status != TSW_OK)
            return TSW_FAIL_IN(error, status, "buffer %s", TSW_BUFFER(problem, i));
        holds += 2 * (uint64_t)buffer->gap_count;
        families |= buffer->placement == TSW_PLACE_INSIDE;
    }
    if (holds > MOST_HOLDS)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "more than %s buffers, counting each gap as two",
                        TSW_COUNT(MOST_HOLDS));
    input->most_holds = (uint32_t)holds;
    if (!families) return TSW_OK;
    tsw_root *roots = TSW_NEW(allocator, tsw_root, problem->buffer_count);
    tsw_status status = roots ? find_roots(problem, roots, error) : tsw_no_memory(error);
    if (status == TSW_OK)
        input->roots = roots;
    else
        tsw_free(allocator, roots);
    return status;
}

uint32_t tsw_input_holds(const tsw_input *input, uint32_t buffer, uint64_t offset, tsw_hold *out) {
    const tsw_buffer *of = &input->problem->buffers[buffer];
    if (!of->size_bytes) return 0;
    tsw_hold whole = {of->lower, of->upper, offset, offset + of->size_bytes};
    uint32_t count = 0;
    for (uint32_t i = 0; i < of->gap_count; i++) {
        const tsw_gap *gap = &input->problem->gaps[of->first_gap + i];
        if (whole.lower < gap->lower)
            out[count++] = (tsw_hold){whole.lower, gap->lower, whole.begin, whole.end};
        if (gap->lower < gap->upper && gap->begin < gap->end)
            out[count++] =
                (tsw_hold){gap->lower, gap->upper, offset + gap->begin, offset + gap->end};
        whole.lower = gap->upper;
    }
    if (whole.lower < whole.upper) out[count++] = whole;
    return count;
}
