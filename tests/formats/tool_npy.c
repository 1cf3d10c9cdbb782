// tool_npy [DTYPE IN OUT]...: reads each file and writes it again. Prints how it was read, and its
// first bytes in memory, or the message.
#include <stdio.h>

#include "base/error.h"
#include "tenstow/npy.h"

static tsw_status write_back(const tsw_tensor *tensor, const char *path, tsw_error *error) {
    tsw_output *output;
    TSW_TRY(tsw_output_create(path, NULL, &output, error));
    tsw_status status = tsw_npy_write(tensor, output, error);
    if (!status) status = tsw_output_commit(output, error);
    tsw_output_destroy(output);
    return status;
}

int main(int argc, char **argv) {
    for (int i = 1; i + 2 < argc; i += 3) {
        tsw_file file = {0};
        tsw_tensor tensor = {0};
        tsw_error error;
        if (tsw_file_open(&file, argv[i + 1], NULL, &error) ||
            tsw_npy_read(file.data, file.size, tsw_dtype_from_name(argv[i]), NULL, &tensor,
                         &error) ||
            write_back(&tensor, argv[i + 2], &error)) {
            puts(error.message);
        } else {
            printf("%s ", tensor.owned ? "copy" : "view");
            for (uint64_t k = 0; k < 4 && k < tsw_tensor_bytes(&tensor); k++)
                printf("%02x", ((const uint8_t *)tsw_span_address(tensor.storage))[k]);
            puts("");
        }
        tsw_tensor_release(&tensor);
        tsw_file_close(&file);
    }
    return 0;
}
