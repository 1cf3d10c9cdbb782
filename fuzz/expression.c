// Eight bytes that choose symbol values, then an expression. Its bounds must hold its value, and
// solving for a symbol must give that symbol's value or none.
#include <string.h>

#include "base/arith.h"
#include "fuzz.h"
#include "registry/registry.h"

enum { MOST_SYMBOLS = 8 };

static void check(const tsw_registry *registry, uint64_t seed) {
    int64_t values[MOST_SYMBOLS], lows[MOST_SYMBOLS], highs[MOST_SYMBOLS];
    for (int i = 0; i < MOST_SYMBOLS; i++) {
        int shift = 2 + (int)(tsw_random(&seed) % 62);
        lows[i] = (int64_t)(tsw_random(&seed) >> shift);
        highs[i] = lows[i] + (int64_t)(tsw_random(&seed) >> shift);
        values[i] = lows[i] + (int64_t)(tsw_random(&seed) % (uint64_t)(highs[i] - lows[i] + 1));
    }
    tsw_shape shape;
    tsw_error error;
    uint64_t least, most;
    tsw_registry_bound_bytes(registry, 0, lows, highs, &least, &most);
    if (tsw_registry_resolve(registry, 0, values, &shape, &error)) return;
    FUZZ_CHECK(least <= (uint64_t)shape.dims[0] && (uint64_t)shape.dims[0] <= most);
    int64_t first = values[0];
    values[0] = TSW_UNSET;
    FUZZ_CHECK(!tsw_registry_solve(registry, (uint32_t[]){0}, &shape, 1, values, &error));
    FUZZ_CHECK(values[0] == first || values[0] == TSW_UNSET);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint64_t seed;
    if (size < sizeof seed) return 0;
    memcpy(&seed, data, sizeof seed);
    char *text = strndup((const char *)data + sizeof seed, size - sizeof seed);
    tsw_spec spec = {"t", TSW_U8, .rank = 1, .dims = {{.expression = text}}};
    tsw_registry *registry;
    tsw_error error;
    FUZZ_CHECK(text && !tsw_registry_create(NULL, &registry, NULL));
    if (!tsw_registry_add(registry, &spec, NULL, &error) &&
        tsw_registry_symbol_count(registry) <= MOST_SYMBOLS)
        check(registry, seed);
    tsw_registry_destroy(registry);
    free(text);
    return 0;
}
