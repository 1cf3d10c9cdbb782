// How calls fail: a status, and a message for people. The library never prints, exits or aborts.
#ifndef TENSTOW_STATUS_H
#define TENSTOW_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TSW_VERSION "0.1.0"

// clang-format off
#ifdef __cplusplus
#define TSW_BEGIN_DECLS extern "C" {
#define TSW_END_DECLS }
#else
#define TSW_BEGIN_DECLS
#define TSW_END_DECLS
#endif
// clang-format on

#if defined(__GNUC__)
#define TSW_API __attribute__((visibility("default")))
#define TSW_PRINTF(text, first) __attribute__((format(printf, text, first)))
#else
#define TSW_API
#define TSW_PRINTF(text, first)
#endif

// Option structs grow, so the library must know how long the caller's is. Each call that takes one
// goes through a wrapper made by this, which fills in `struct_size` where the caller is compiled.
// Only callers in other languages, which do not see the wrappers, need set it themselves.
#define TSW_SIZED(name, type, parameters, arguments)                                               \
    static inline tsw_status name##_sized parameters {                                             \
        type sized;                                                                                \
        if (options && !options->struct_size) {                                                    \
            sized = *options;                                                                      \
            sized.struct_size = sizeof sized;                                                      \
            options = &sized;                                                                      \
        }                                                                                          \
        return name arguments;                                                                     \
    }

// The id that a failed look-up returns.
#define TSW_NO_ID UINT32_MAX

TSW_BEGIN_DECLS

typedef int32_t tsw_status;
enum {
    TSW_OK = 0,
    TSW_ERR_ARGUMENT = 1,     // The call can never be right with these arguments.
    TSW_ERR_NO_MEMORY = 2,    // An allocation failed. Nothing leaked; the object is still usable.
    TSW_ERR_LIMIT = 3,        // Past a documented limit, or past 64 bits.
    TSW_ERR_NOT_FOUND = 4,    // No such name, or a needed value was not given.
    TSW_ERR_MISMATCH = 5,     // A dtype, shape, device, capacity or alignment disagrees.
    TSW_ERR_STATE = 6,        // Right call, wrong moment.
    TSW_ERR_NO_FIT = 7,       // No plan within the capacity or budget was found.
    TSW_ERR_INVALID_PLAN = 8, // The verifier rejected a plan.
    TSW_ERR_FORMAT = 9,       // Malformed text or bytes.
    TSW_ERR_UNSUPPORTED = 10, // Well formed, but not something that tenstow does.
    TSW_ERR_UNAVAILABLE = 11, // A library, driver or device is missing.
    TSW_ERR_ENGINE = 12,      // The engine or device reported a failure.
    TSW_ERR_IO = 13,
    TSW_ERR_CANCELLED = 14,
    TSW_ERR_BUSY = 15, // Another thread is using the object.
};

// Owned by the caller, and written only when a call fails. Every `tsw_error *` may be NULL.
typedef struct tsw_error {
    tsw_status status;
    char message[1020];
} tsw_error;

// The version of the library in use, which may be newer than TSW_VERSION.
TSW_API const char *tsw_version(void);

// A few fixed words, such as "out of memory".
TSW_API const char *tsw_status_name(tsw_status status);

// Fills `error` and returns `status`: for engines, memories and callbacks of your own.
TSW_API tsw_status tsw_error_set(tsw_error *error, tsw_status status, const char *format, ...)
    TSW_PRINTF(3, 4);

// Puts the formatted text and ": " before the message already in `error`. Returns `status`.
TSW_API tsw_status tsw_error_prefix(tsw_error *error, tsw_status status, const char *format, ...)
    TSW_PRINTF(3, 4);

TSW_END_DECLS
#endif
