#include "peak.h"
#include "tenstow/file.h"

int cli_verify(int argc, char **argv) {
    uint64_t capacity = 0, alignment = 0;
    const cli_option options[] = {
        {"capacity", CLI_BYTES, &capacity, "BYTES", "the arena must be no larger"},
        {"align", CLI_BYTES, &alignment, "BYTES", "every offset must be a multiple of this"},
        {0},
    };
    const cli_usage usage = {
        "verify", "PLAN",
        "Checks a plan from any tool, as CSV with an offset column or as JSON: buffers that are\n"
        "alive together share no byte, and each is aligned. Exits with 1 if the plan is invalid.",
        "tenstow verify plan.csv --capacity 1MiB", options};
    cli_arguments arguments = cli_parse(&usage, argc, argv);

    tsw_error error;
    tsw_file file;
    if (tsw_file_open(&file, arguments.file, NULL, &error) != TSW_OK) return cli_report(&error);
    tsw_table *table;
    uint64_t arena = 0, bound;
    int64_t step;
    tsw_status status =
        cli_read_table(arguments.file, file.data, file.size, &table, &bound, &step, &error);
    tsw_file_close(&file);
    if (status == TSW_OK) {
        status = tsw_table_verify(table, capacity, alignment, NULL, &arena, &error);
        if (status != TSW_OK) tsw_error_prefix(&error, status, "%s", arguments.file);
    }

    int printed = CLI_DONE;
    if (arguments.json && (status == TSW_OK || status == TSW_ERR_INVALID_PLAN)) {
        json_t *object =
            json_pack("{sb so so*}", "valid", status == TSW_OK, "arena_bytes",
                      arena <= INT64_MAX ? json_integer((json_int_t)arena) : json_null(), "reason",
                      status == TSW_OK ? NULL : cli_json_text(error.message));
        json_object_update_new(object, cli_json_peak(table, bound, step));
        printed = cli_print_json(object);
    } else if (status == TSW_OK) {
        cli_row("plan", "valid");
        cli_row("buffers", "%s", tsw_count_label(table->problem.buffer_count).text);
        cli_rows_arena("arena", arena, bound);
    }
    tsw_table_destroy(table);
    return status == TSW_OK ? printed : cli_report(&error);
}
