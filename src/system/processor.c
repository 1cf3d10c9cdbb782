#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "system/system.h"

tsw_processor tsw_processor_features(void) {
#ifdef __x86_64__
    // Leaves 1 and 7 list the instructions, and XCR0 the registers that the system saves. The bits
    // that are left out describe microcode and hypervisors, which vary between like machines.
    const uint32_t has_xcr0 = 1u << 27, in_a_guest = 1u << 31, amx_and_halves = 0xFu << 22;
    uint32_t a = 0, b = 0, c = 0, d = 0;
    tsw_processor features = {0};
    __get_cpuid(1, &a, &b, &c, &d);
    features.words[0] = c & ~in_a_guest;
    if (c & has_xcr0) {
        __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
        features.words[1] = a;
    }
    if (__get_cpuid_count(7, 0, &a, &b, &c, &d)) {
        features.words[2] = (uint64_t)b << 32 | c;
        features.words[3] = d & amx_and_halves;
    }
    if (__get_cpuid_count(7, 1, &a, &b, &c, &d)) features.words[4] = (uint64_t)a << 32 | d;
    return features;
#else
    return (tsw_processor){{getauxval(AT_HWCAP), getauxval(AT_HWCAP2)}};
#endif
}

bool tsw_processor_is_hybrid(void) {
#ifdef __x86_64__
    const uint32_t hybrid = 1u << 15;
    uint32_t a = 0, b = 0, c = 0, d = 0;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && d & hybrid;
#else
    // Each core has such a line, on Arm.
    static const char part[] = "CPU part";
    char first[64] = "", line[sizeof first];
    bool differ = false;
    FILE *file = fopen("/proc/cpuinfo", "re");
    while (file && !differ && fgets(line, sizeof line, file)) {
        if (strncmp(line, part, strlen(part)) != 0) continue;
        if (!*first) memcpy(first, line, sizeof line);
        differ = strcmp(line, first) != 0;
    }
    if (file) (void)fclose(file);
    return differ;
#endif
}

bool tsw_processor_is_common(void) {
#if defined(__x86_64__)
    return true;
#elif defined(__aarch64__)
    const unsigned long has_sme = 1UL << 23;
    return !(getauxval(AT_HWCAP2) & has_sme);
#else
    return false;
#endif
}
