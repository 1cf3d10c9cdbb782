// CSV and a plan's JSON: whatever is read must plan, draw, and come back the same from both forms.
#include <string.h>

#include "fuzz.h"
#include "tenstow/plan.h"
#include "tenstow/report.h"

static void check_same(const tsw_table *a, const tsw_table *b, bool names) {
    FUZZ_CHECK(a->problem.buffer_count == b->problem.buffer_count);
    FUZZ_CHECK(a->problem.gap_count == b->problem.gap_count);
    for (uint32_t i = 0; i < a->problem.buffer_count; i++) {
        const tsw_buffer *x = &a->problem.buffers[i], *y = &b->problem.buffers[i];
        FUZZ_CHECK(x->lower == y->lower && x->upper == y->upper && x->size_bytes == y->size_bytes);
        FUZZ_CHECK(x->placement == y->placement && x->parent == y->parent &&
                   x->offset == y->offset);
        FUZZ_CHECK(x->gap_count == y->gap_count && a->offsets[i] == b->offsets[i]);
        FUZZ_CHECK(!names || !strcmp(a->problem.names[i], b->problem.names[i]));
    }
    FUZZ_CHECK(tsw_table_verify(b, 0, 0, NULL, NULL, NULL) == TSW_OK);
}

static void check_round_trip(const tsw_table *table, bool json) {
    tsw_bytes out = {0};
    tsw_error error;
    tsw_table *again;
    FUZZ_CHECK(tsw_report_render(table, 1, json ? ".json" : ".csv", &out, NULL) == TSW_OK);
    // JSON spells out a byte that is not UTF-8, which another name may already spell.
    bool respelled = json && strstr(out.data, "\\\\x");
    if (tsw_table_read(out.data, out.size, NULL, &again, &error) == TSW_OK)
        check_same(table, again, !respelled);
    else
        FUZZ_CHECK(respelled && strstr(error.message, "duplicate id"));
    tsw_table_destroy(again);
    tsw_bytes_release(&out);
}

static void check_reports(const tsw_table *table, bool valid) {
    tsw_bytes out = {0};
    tsw_status status = tsw_report_html(table, 1, &out, NULL);
    FUZZ_CHECK(status == TSW_OK || !valid);
    if (status == TSW_OK) {
        const char *data = strchr(strstr(out.data, "<script id=\"data\""), '>');
        FUZZ_CHECK(!strncmp(strchr(data, '<') - 3, "]}\n</script>\n<script>\n\"use", 26));
    }
    FUZZ_CHECK(tsw_report_svg(table, 1, &out, NULL) == status);
    status = tsw_report_header(table, table->title, &out, NULL);
    FUZZ_CHECK(status == TSW_ERR_LIMIT || (status == TSW_OK) == valid);
    tsw_bytes_release(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tsw_table *read;
    bool json = tsw_table_is_json(data, size);
    if (tsw_table_read(data, size, NULL, &read, NULL) != TSW_OK) return 0;
    FUZZ_CHECK(json == !read->columns);
    check_reports(read, tsw_table_verify(read, 0, 0, NULL, NULL, NULL) == TSW_OK);
    tsw_plan *plan;
    tsw_plan_options options = {.strategy = TSW_STRATEGY_FIRST_FIT};
    if (tsw_plan_create(&read->problem, &options, &plan, NULL) == TSW_OK) {
        tsw_table table = *read;
        table.offsets = tsw_plan_offsets(plan);
        table.arena_bytes = 0;
        check_round_trip(&table, false);
        check_round_trip(&table, true);
        if (!read->offsets) check_reports(&table, true);
        tsw_plan_destroy(plan);
    }
    tsw_table_destroy(read);
    return 0;
}
