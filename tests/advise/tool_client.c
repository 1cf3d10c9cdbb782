// tool_client PROTOCOL BASE: plays a compiler that asks twice, and prints the answers.
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "tenstow/channel.h"

static tsw_status ask(tsw_client *client, int64_t n, tsw_error *error) {
    tsw_tensor row[2];
    float z[] = {1.5F, 0.1F};
    TSW_TRY(tsw_tensor_wrap(&row[0], "z", TSW_F32, TSW_SHAPE(2), z, error));
    TSW_TRY(tsw_tensor_wrap(&row[1], "n", TSW_I64, TSW_SHAPE(1), &n, error));
    const tsw_tensor *advice;
    TSW_TRY(tsw_client_ask(client, row, 2, &advice, error));
    for (uint64_t i = 0; i < tsw_tensor_element_count(advice); i++)
        printf("%g ", tsw_dtype_read(advice->dtype, tsw_span_address(advice->storage), i));
    return TSW_OK;
}

int main(int argc, char **argv) {
    if (argc != 3) return 3;
    tsw_spec specs[] = {tsw_spec_make("z", TSW_F32, TSW_SHAPE(2)),
                        tsw_spec_make("n", TSW_I64, TSW_SHAPE(1)),
                        tsw_spec_make("choice", TSW_I32, TSW_SHAPE(2))};
    tsw_log_header header = {specs, 2, NULL, &specs[2]};
    tsw_channel_options options = {.protocol = (tsw_protocol)strtoul(argv[1], NULL, 10),
                                   .specs = &header};
    if (options.protocol != TSW_PROTOCOL_LLVM) specs[2].dims[0].extent = TSW_ANY;
    tsw_client *client;
    tsw_error error;
    tsw_status status = tsw_client_connect(argv[2], &options, &client, &error);
    for (int64_t n = 10; status == TSW_OK && n < 12; n++) status = ask(client, n, &error);
    tsw_client_destroy(client);
    if (status != TSW_OK) (void)fprintf(stderr, "%s\n", error.message);
    return status != TSW_OK;
}
