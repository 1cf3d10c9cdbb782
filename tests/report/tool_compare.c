// tool_compare BEFORE AFTER OUTPUT: draws two plans in one report.
#include <stdio.h>

#include "tenstow/file.h"
#include "tenstow/report.h"

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    tsw_error error;
    tsw_table *read[2] = {0}, tables[2];
    tsw_status status = TSW_OK;
    for (int i = 0; i < 2 && status == TSW_OK; i++) {
        tsw_file file = {0};
        status = tsw_file_open(&file, argv[i + 1], NULL, &error);
        if (status == TSW_OK) status = tsw_table_read(file.data, file.size, NULL, &read[i], &error);
        tsw_file_close(&file);
        if (status != TSW_OK) break;
        tables[i] = *read[i];
        tables[i].title = i ? "After" : "Before";
    }
    const char *path = argv[3];
    if (status == TSW_OK) status = tsw_report_save(tables, 2, &path, 1, NULL, &error);
    if (status != TSW_OK) (void)fprintf(stderr, "%s\n", error.message);
    tsw_table_destroy(read[0]);
    tsw_table_destroy(read[1]);
    return status != TSW_OK;
}
