// A registry's JSON: what loads must save, and load again as the same text.
#include <string.h>

#include "fuzz.h"
#include "tenstow/format.h"
#include "tenstow/registry_json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    tsw_format format;
    tsw_registry *registry, *again;
    tsw_error error;
    (void)tsw_format_detect(data, size, &format, &error);
    if (tsw_registry_from_json(data, size, NULL, &registry, &error)) return 0;
    tsw_bytes first = {0}, second = {0};
    FUZZ_CHECK(!tsw_registry_to_json(registry, &first, &error));
    FUZZ_CHECK(!tsw_registry_from_json(first.data, first.size, NULL, &again, &error));
    FUZZ_CHECK(!tsw_registry_to_json(again, &second, &error));
    FUZZ_CHECK(!strcmp(first.data, second.data));
    tsw_bytes_release(&first);
    tsw_bytes_release(&second);
    tsw_registry_destroy(registry);
    tsw_registry_destroy(again);
    return 0;
}
