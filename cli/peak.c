#include "peak.h"

#include <inttypes.h>

enum { LISTED_FOR_PEOPLE = 6, LISTED_IN_JSON = 100 };

tsw_status cli_read_table(const char *path, const void *data, size_t size, tsw_table **out_table,
                          uint64_t *out_bound_bytes, int64_t *out_peak_step, tsw_error *error) {
    tsw_status status = tsw_table_read(data, size, NULL, out_table, error);
    if (status == TSW_OK)
        status = tsw_problem_lower_bound(&(*out_table)->problem, NULL, out_bound_bytes,
                                         out_peak_step, error);
    return status == TSW_OK ? status : tsw_error_prefix(error, status, "%s", path);
}

void cli_rows_arena(const char *label, uint64_t arena_bytes, uint64_t bound_bytes) {
    cli_row_bytes(label, arena_bytes);
    cli_row_bytes("lower bound", bound_bytes);
    if (arena_bytes > bound_bytes && bound_bytes)
        cli_row("above the bound", "%s (%.3f%%)", tsw_size_label(arena_bytes - bound_bytes).text,
                100 * (double)(arena_bytes - bound_bytes) / (double)bound_bytes);
}

static const char *maker_of(const tsw_table *table, uint32_t buffer) {
    return tsw_table_step_name(table, table->problem.buffers[buffer].lower);
}

void cli_rows_peak(const tsw_table *table, int64_t step) {
    tsw_holder largest[LISTED_FOR_PEOPLE];
    uint32_t alive = tsw_table_alive(table, step, largest, LISTED_FOR_PEOPLE);
    if (!alive) return;
    const char *op = tsw_table_step_name(table, step);
    cli_row("peak", "step %" PRId64 "%s%s, with %s alive", step, op ? ", " : "", op ? op : "",
            tsw_count_label(alive).text);
    for (uint32_t i = 0; i < alive && i < LISTED_FOR_PEOPLE; i++) {
        uint32_t index = largest[i].buffer;
        const char *shape = table->shapes ? table->shapes[index] : NULL;
        bool inside = table->problem.buffers[index].placement == TSW_PLACE_INSIDE;
        tsw_label spare;
        const char *maker = maker_of(table, index);
        cli_row("", "%10s  %.120s%s%s%s%.40s%s", tsw_size_label(largest[i].bytes).text,
                tsw_table_name(table, index, &spare), shape ? "  " : "", shape ? shape : "",
                maker ? "  from " : "", maker ? maker : "", inside ? "  (inside another)" : "");
    }
    if (alive > LISTED_FOR_PEOPLE)
        cli_row("", "%10s  and %s more", "", tsw_count_label(alive - LISTED_FOR_PEOPLE).text);
}

json_t *cli_json_peak(const tsw_table *table, uint64_t bound_bytes, int64_t step) {
    tsw_holder largest[LISTED_IN_JSON];
    uint32_t alive = tsw_table_alive(table, step, largest, LISTED_IN_JSON);
    json_t *list = json_array();
    for (uint32_t i = 0; i < alive && i < LISTED_IN_JSON; i++) {
        tsw_label spare;
        const char *name = tsw_table_name(table, largest[i].buffer, &spare);
        const char *shape = table->shapes ? table->shapes[largest[i].buffer] : NULL;
        const char *maker = maker_of(table, largest[i].buffer);
        json_array_append_new(list,
                              json_pack("{so sI so* so*}", "id", cli_json_text(name), "bytes",
                                        (json_int_t)largest[i].bytes, "shape", cli_json_text(shape),
                                        "operator", cli_json_text(maker)));
    }
    const char *op = tsw_table_step_name(table, step);
    return json_pack("{sI sI sI so* sI so}", "buffers", (json_int_t)table->problem.buffer_count,
                     "lower_bound_bytes", (json_int_t)bound_bytes, "peak_step", (json_int_t)step,
                     "peak_operator", cli_json_text(op), "peak_buffer_count", (json_int_t)alive,
                     "peak_buffers", list);
}
