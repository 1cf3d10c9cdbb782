#include "tenstow/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Not getrusage, whose peak carries over from the program that started this one.
uint64_t tsw_process_peak_bytes(void) {
    FILE *status = fopen("/proc/self/status", "re");
    if (!status) return 0;
    char line[256];
    uint64_t kib = 0;
    while (!kib && fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0) kib = strtoull(line + 6, NULL, 10);
    (void)fclose(status);
    return kib * 1024;
}
