// `tenstow inspect` for LLVM's specs and training logs.
#include "inspect.h"
#include "tenstow/log.h"
#include "tenstow/units.h"

int cli_inspect_specs(const char *path, const tsw_file *file, bool json) {
    tsw_spec_list *list;
    tsw_error error;
    if (tsw_spec_list_read_json(file->data, file->size, NULL, &list, &error))
        return cli_fail("%s: %s", path, error.message);
    json_t *ports = json_array(), *names = list->logging_names ? json_array() : NULL;
    for (size_t i = 0; i < list->count; i++) {
        json_array_append_new(ports, json_integer(list->specs[i].port));
        if (names) json_array_append_new(names, json_string(list->logging_names[i]));
    }
    json_t *more = json_pack("{s:o, s:o*}", "ports", ports, "logging_names", names);
    int status = cli_list_specs(list->specs, list->count, json, more);
    for (size_t i = 0; !json && list->logging_names && i < list->count; i++)
        cli_row(i ? "also logged" : "decision", "%s = %s:%d", list->logging_names[i],
                list->specs[i].name, list->specs[i].port);
    tsw_spec_list_destroy(list);
    return status;
}

static int list_log(const tsw_log_header *header, const tsw_log_counts *counts, bool json) {
    tsw_spec *specs = cli_allocate(header->feature_count + 2, sizeof *specs);
    size_t count = 0;
    for (; count < header->feature_count; count++) specs[count] = header->features[count];
    if (header->score) specs[count++] = *header->score;
    if (header->advice) specs[count++] = *header->advice;
    json_t *more = json_pack(
        "{s:s?, s:s?, s:I, s:I, s:I, s:I, s:b}", "score",
        header->score ? header->score->name : NULL, "advice",
        header->advice ? header->advice->name : NULL, "contexts", (json_int_t)counts->contexts,
        "observations", (json_int_t)counts->observations, "outcomes", (json_int_t)counts->outcomes,
        "complete_bytes", (json_int_t)counts->bytes, "truncated", counts->cut_short);
    int status = cli_list_specs(specs, count, json, more);
    if (json) return status;
    cli_row("contexts", "%s", tsw_count_label(counts->contexts).text);
    cli_row("observations", "%s", tsw_count_label(counts->observations).text);
    if (header->score) cli_row("outcomes", "%s", tsw_count_label(counts->outcomes).text);
    return status;
}

int cli_inspect_log(const char *path, const tsw_file *file, bool json, const char *export_dir) {
    tsw_log_reader *reader;
    tsw_error error;
    if (tsw_log_reader_from_file(file, NULL, &reader, &error))
        return cli_fail("%s: %s", path, error.message);
    tsw_log_counts counts;
    tsw_status scanned = tsw_log_scan(reader, export_dir, &counts, &error);
    int status = CLI_DONE;
    if (scanned == TSW_OK || counts.cut_short)
        status = list_log(tsw_log_reader_header(reader), &counts, json);
    if (scanned != TSW_OK)
        status = cli_fail("%s: %s%s", path, error.message,
                          counts.cut_short ? "; the records before it were read" : "");
    tsw_log_reader_destroy(reader);
    return status;
}
