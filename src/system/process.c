#include "tenstow/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The sum of the lines of /proc/self/status that start with `key` or `other_key`.
static uint64_t status_bytes(const char *key, const char *other_key) {
    FILE *status = fopen("/proc/self/status", "re");
    if (!status) return 0;
    char line[256];
    uint64_t kib = 0;
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, key, strlen(key)) || !strncmp(line, other_key, strlen(other_key)))
            kib += strtoull(strchr(line, ':') + 1, NULL, 10);
    (void)fclose(status);
    return kib * 1024;
}

// Not getrusage, whose peak carries over from the program that started this one.
uint64_t tsw_process_peak_bytes(void) { return status_bytes("VmHWM:", "VmHWM:"); }

uint64_t tsw_process_private_bytes(void) { return status_bytes("RssAnon:", "RssShmem:"); }
