// cmocka, checks on statuses, and an allocator that fails on request.
// The cross builds link cmocka 1.1, so tests keep to the assertions that it has.
#ifndef TENSTOW_TESTS_CHECK_H
#define TENSTOW_TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "tenstow/allocator.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

// These two expect a `tsw_error error` in scope, which `call` fills.
#define assert_ok(call) check_status(call, TSW_OK, &error, "", __FILE__, __LINE__)
#define assert_fails(call, status, words)                                                          \
    check_status(call, status, &error, words, __FILE__, __LINE__)

static inline void check_status(tsw_status found, tsw_status expected, const tsw_error *error,
                                const char *words, const char *file, int line) {
    if (found == expected && (found == TSW_OK || strstr(error->message, words))) return;
    fail_msg("%s:%d: expected %s \"%s\" but found %s \"%s\"", file, line, tsw_status_name(expected),
             words, tsw_status_name(found), found == TSW_OK ? "" : error->message);
    abort(); // Not reached; it tells the analysers so.
}

typedef struct counter {
    long calls;   // Allocations asked for.
    long fail_at; // The call that fails, from 1. Zero for none.
    long live;    // Blocks not yet freed.
} counter;

static inline void *counter_reallocate(void *context, void *block, size_t bytes) {
    counter *count = (counter *)context;
    if (!bytes) {
        count->live -= block != NULL;
        free(block);
        return NULL;
    }
    if (++count->calls == count->fail_at) return NULL;
    count->live += block == NULL;
    return realloc(block, bytes);
}

static inline tsw_allocator counter_allocator(counter *count) {
    tsw_allocator allocator = {counter_reallocate, count};
    return allocator;
}

// Runs `scenario` with its first allocation failing, then its second, and so on. It must return
// TSW_ERR_NO_MEMORY or get by without, and leak nothing.
static inline void fail_each_allocation(tsw_status (*scenario)(const tsw_allocator *, void *),
                                        void *context) {
    for (long n = 1;; n++) {
        counter count = {0, n, 0};
        tsw_allocator allocator = counter_allocator(&count);
        tsw_status status = scenario(&allocator, context);
        if (count.live) fail_msg("%ld blocks leak when allocation %ld fails", count.live, n);
        if (status != TSW_OK && (status != TSW_ERR_NO_MEMORY || count.calls < n))
            fail_msg("\"%s\" when allocation %ld fails", tsw_status_name(status), n);
        if (count.calls >= n) continue;
        assert_true(n > 1);
        return;
    }
}

// For "still usable": repeats `call` once if it runs out of memory. Expects `error` in scope.
#define assert_ok_retried(call)                                                                    \
    do {                                                                                           \
        tsw_status first_ = (call);                                                                \
        assert_ok(first_ == TSW_ERR_NO_MEMORY ? (call) : first_);                                  \
    } while (0)

#endif
