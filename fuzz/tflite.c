// Reads a TFLite model and fits it. What fit writes must read back, and be no worse.
#include "fuzz.h"
#include "tenstow/fit.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tsw_tflite *model, *fitted;
    tsw_fit *fit = NULL;
    tsw_error error;
    if (tsw_tflite_read(data, size, NULL, &model, &error) != TSW_OK) return 0;
    // The last byte chooses the options.
    uint8_t choice = data[size - 1], platform = choice % 8;
    tsw_fit_options options = {.kernels = platform > 4 ? platform - 5 : 0,
                               .target = platform > 4 ? 0 : platform,
                               .quantized_io = choice & 8,
                               .no_loops = choice & 16,
                               .fast_budget_bytes = choice & 32 ? 4096 : 0,
                               .effort_percent = 1};
    // The search is slow, so most inputs get a budget that they meet without it.
    uint8_t sum = 0;
    for (size_t i = 0; i < size; i++) sum += data[i];
    if (sum % 16) options.budget_bytes = UINT64_MAX, options.fast_budget_bytes = 0;
    tsw_status status = tsw_fit_create(model, &options, &fit, &error);
    FUZZ_CHECK(status == TSW_OK || status == TSW_ERR_FORMAT || status == TSW_ERR_UNSUPPORTED ||
               status == TSW_ERR_LIMIT || status == TSW_ERR_NO_FIT);
    if (fit) {
        const tsw_fit_result *result = tsw_fit_get_result(fit);
        FUZZ_CHECK(result->after.arena_bytes <= result->before.arena_bytes ||
                   options.quantized_io || options.fast_budget_bytes);
        FUZZ_CHECK(result->extra_macs_percent <= 15);
        FUZZ_CHECK(tsw_tflite_read(result->data, result->size, NULL, &fitted, &error) == TSW_OK);
        FUZZ_CHECK(tsw_tflite_graph(fitted)->op_count == result->operators);
        tsw_tflite_destroy(fitted);
        tsw_bytes header = {0};
        FUZZ_CHECK(tsw_fit_render(fit, "model.h", &header, &error) == TSW_OK);
        tsw_bytes_release(&header);
    }
    tsw_fit_destroy(fit);
    tsw_tflite_destroy(model);
    return 0;
}
