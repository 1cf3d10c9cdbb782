// bench_files PLAN.csv: the CPU seconds of each thing that is done to a table, as one JSON object.
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "tenstow/file.h"
#include "tenstow/report.h"

typedef struct job {
    const char *name;
    const void *text; // Read this, or else
    size_t size;
    const char *ending; // write this form, or else verify.
} job;

static double cpu_seconds(void) { return (double)clock() / CLOCKS_PER_SEC; }

static tsw_status run(const job *j, const tsw_table *table, tsw_error *error) {
    tsw_table *read = NULL;
    tsw_bytes out = {0};
    tsw_status status = j->text     ? tsw_table_read(j->text, j->size, NULL, &read, error)
                        : j->ending ? tsw_report_render(table, 1, j->ending, &out, error)
                                    : tsw_table_verify(table, 0, 0, NULL, NULL, error);
    tsw_table_destroy(read);
    tsw_bytes_release(&out);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    tsw_error error;
    tsw_file file = {0};
    tsw_table *table = NULL;
    tsw_bytes json = {0};
    tsw_status status = tsw_file_open(&file, argv[1], NULL, &error);
    if (status == TSW_OK) status = tsw_table_read(file.data, file.size, NULL, &table, &error);
    if (status == TSW_OK) status = tsw_table_write_json(table, &json, &error);
    const job jobs[] = {
        {"read CSV", .text = file.data, .size = file.size},
        {"read JSON", .text = json.data, .size = json.size},
        {.name = "verify"},
        {"write CSV", .ending = ".csv"},
        {"write JSON", .ending = ".json"},
        {"write HTML", .ending = ".html"},
        {"write SVG", .ending = ".svg"},
        {"write header", .ending = ".h"},
    };
    for (size_t i = 0; status == TSW_OK && i < sizeof jobs / sizeof *jobs; i++) {
        double start = cpu_seconds();
        int repeats = 0;
        do status = run(&jobs[i], table, &error), repeats++;
        while (status == TSW_OK && cpu_seconds() - start < 0.2);
        printf("%s\"%s\": %.9f", i ? ", " : "{", jobs[i].name, (cpu_seconds() - start) / repeats);
    }
    (void)fputs(status == TSW_OK ? "}\n" : error.message, status == TSW_OK ? stdout : stderr);
    tsw_bytes_release(&json);
    tsw_table_destroy(table);
    tsw_file_close(&file);
    return status != TSW_OK;
}
