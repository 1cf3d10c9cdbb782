// Checked arithmetic, hashing and seeded random numbers.
#ifndef TENSTOW_BASE_ARITH_H
#define TENSTOW_BASE_ARITH_H

#include <stdbool.h>
#include <stdint.h>

#define TSW_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define TSW_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TSW_MAX(a, b) ((a) > (b) ? (a) : (b))

// These two take any integer types, and are false when the result does not fit `*out`.
#define TSW_ADD(a, b, out) (!__builtin_add_overflow(a, b, out))
#define TSW_MUL(a, b, out) (!__builtin_mul_overflow(a, b, out))

// For small functions that compilers inline even at -Os, though 64-bit arithmetic makes them large
// on a 32-bit processor.
#ifdef __OPTIMIZE_SIZE__
#define TSW_OUT_OF_LINE __attribute__((noinline, unused))
#else
#define TSW_OUT_OF_LINE inline
#endif

static TSW_OUT_OF_LINE bool tsw_multiply(int64_t a, int64_t b, int64_t *out) {
    return TSW_MUL(a, b, out);
}

// Rounds up to any nonzero multiple. The caller knows that the result fits.
static inline uint64_t tsw_round_up(uint64_t value, uint64_t multiple) {
    if ((multiple & (multiple - 1)) == 0) return (value + multiple - 1) & ~(multiple - 1);
    return (value + multiple - 1) / multiple * multiple;
}

static inline uint64_t tsw_gcd(uint64_t a, uint64_t b) {
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

// Spreads every bit over the whole word, one to one (SplitMix64's finaliser).
static inline uint64_t tsw_mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9u;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBu;
    return x ^ (x >> 31);
}

// The same sequence on every machine, from any seed.
static inline uint64_t tsw_random(uint64_t *state) {
    return tsw_mix(*state += 0x9E3779B97F4A7C15u);
}

#endif
