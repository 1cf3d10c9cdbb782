// Reads and fits a model with each allocation failing in turn, and prints how many there were.
#include <stdio.h>

#include "support/check.h"
#include "tenstow/file.h"
#include "tenstow/fit.h"

static tsw_status fit_once(const tsw_file *file, counter *count, tsw_fit_options options) {
    tsw_allocator allocator = counter_allocator(count);
    tsw_tflite *model;
    tsw_fit *fit = NULL;
    options.allocator = &allocator;
    options.effort_percent = 1;
    tsw_status status = tsw_tflite_read(file->data, file->size, &allocator, &model, NULL);
    if (status == TSW_OK) status = tsw_fit_create(model, &options, &fit, NULL);
    tsw_bytes header = {.allocator = allocator};
    if (status == TSW_OK) status = tsw_fit_render(fit, "model.h", &header, NULL);
    tsw_bytes_release(&header);
    tsw_fit_destroy(fit);
    tsw_tflite_destroy(model);
    return count->live ? TSW_ERR_STATE : status;
}

static bool cancel(void *context, uint64_t arena_bytes, uint32_t percent_done) {
    (void)context;
    return !arena_bytes || percent_done > 100;
}

int main(int argc, char **argv) {
    tsw_file file;
    if (argc != 2 || tsw_file_open(&file, argv[1], NULL, NULL) ||
        fit_once(&file, &(counter){0}, (tsw_fit_options){.progress = cancel}) !=
            TSW_ERR_CANCELLED ||
        fit_once(&file, &(counter){0}, (tsw_fit_options){.kernels = 3}) != TSW_ERR_ARGUMENT ||
        fit_once(&file, &(counter){0}, (tsw_fit_options){.target = 5}) != TSW_ERR_ARGUMENT)
        return 1;
    const tsw_fit_options choices[] = {{0}, {.target = TSW_TARGET_ESP32_S3, .quantized_io = true}};
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++) {
        counter all = {0};
        if (fit_once(&file, &all, choices[i])) return 1;
        // The search in the middle repeats the same few allocations.
        for (long n = 1; n <= all.calls; n += n < 200 || n > all.calls - 250 ? 1 : 197) {
            tsw_status status = fit_once(&file, &(counter){.fail_at = n}, choices[i]);
            if (status == TSW_ERR_NO_MEMORY) continue;
            printf("\"%s\" when allocation %ld fails\n", tsw_status_name(status), n);
            return 1;
        }
        printf("%ld\n", all.calls);
    }
    tsw_file_close(&file);
    return 0;
}
