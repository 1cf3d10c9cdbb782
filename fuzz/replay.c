// Runs a fuzz target on the files named, in builds without libFuzzer.
#include <string.h>

#include "fuzz.h"
#include "tenstow/file.h"

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        tsw_file file;
        FUZZ_CHECK(tsw_file_open(&file, argv[i], NULL, NULL) == TSW_OK);
        // A heap copy, so that a sanitizer sees any read past the end.
        uint8_t *copy = malloc(file.size ? file.size : 1);
        FUZZ_CHECK(copy);
        LLVMFuzzerTestOneInput(memcpy(copy, file.data, file.size), file.size);
        free(copy);
        tsw_file_close(&file);
    }
    return 0;
}
