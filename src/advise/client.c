// The compiler's end of a channel.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "advise/fifos.h"
#include "base/error.h"
#include "formats/mlgo/frame.h"
#include "system/system.h"

enum { CONNECT_MS = 30000, RETRY_MS = 2 };

struct tsw_client {
    tsw_fifos fifos;
    tsw_log_writer *writer; // For LLVM's channel.
    tsw_stream answers;
    tsw_frame frame;
    bool out_of_step; // Part of an exchange failed.
};

// In LLVM's order, since a host may be blocked opening the first. Zero, or the errno.
static int try_to_open(tsw_fifos *fifos, const char **out_path) {
    tsw_fifos_close(fifos);
    fifos->incoming = tsw_fifo_open(*out_path = fifos->answers_path, O_RDONLY);
    if (fifos->incoming < 0) return errno;
    // Only an open for writing alone tells whether a host is reading.
    int probe = tsw_fifo_open(*out_path = fifos->requests_path, O_WRONLY);
    if (probe < 0) return errno;
    fifos->outgoing = tsw_fifo_open(fifos->requests_path, O_RDWR);
    int cause = fifos->outgoing < 0 ? errno : 0;
    close(probe);
    return cause;
}

static tsw_status await_host(tsw_fifos *fifos, tsw_error *error) {
    uint32_t limit = fifos->options.timeout_ms ? fifos->options.timeout_ms : CONNECT_MS;
    for (int64_t start = tsw_fifos_clock_ms();; poll(NULL, 0, RETRY_MS)) {
        const char *path;
        errno = try_to_open(fifos, &path);
        if (errno == 0) return TSW_OK;
        if (errno == EMEDIUMTYPE) return TSW_FAIL(error, TSW_ERR_IO, "%s is not a FIFO", path);
        if (errno != ENOENT && errno != ENXIO) return tsw_system_fail(path, error);
        if (tsw_fifos_clock_ms() - start >= limit)
            return TSW_FAIL(error, TSW_ERR_CANCELLED, "no host opened %s within %s ms", path,
                            TSW_COUNT(limit));
    }
}

static tsw_status open_client(tsw_client *client, const char *base,
                              const tsw_channel_options *options, tsw_error *error) {
    tsw_fifos *fifos = &client->fifos;
    client->answers.source = tsw_fifos_source(fifos);
    client->answers.allocator = client->frame.values.allocator =
        tsw_allocator_keep(options->allocator);
    TSW_TRY(tsw_fifos_init(fifos, base, options, error));
    if (!options->specs || !options->specs->advice)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "a client needs the spec of the advice");
    TSW_TRY(tsw_spec_check(options->specs->advice, error));
    if (options->protocol == TSW_PROTOCOL_LLVM)
        TSW_TRY(tsw_log_writer_create(options->specs, &fifos->message, options->allocator,
                                      &client->writer, error));
    TSW_TRY(await_host(fifos, error));
    return tsw_fifos_send(fifos, error);
}

#undef tsw_client_connect
tsw_status tsw_client_connect(const char *base, const tsw_channel_options *options,
                              tsw_client **out_client, tsw_error *error) {
    *out_client = NULL;
    tsw_channel_options chosen;
    TSW_TRY(TSW_OPTIONS_READ(&chosen, allocator, options, error));
    tsw_client *client = TSW_NEW(chosen.allocator, tsw_client, 1);
    if (!client) return tsw_no_memory(error);
    tsw_status status = open_client(client, base, &chosen, error);
    if (status == TSW_OK)
        *out_client = client;
    else
        tsw_client_destroy(client);
    return status;
}

void tsw_client_destroy(tsw_client *client) {
    if (!client) return;
    tsw_fifos_close(&client->fifos);
    tsw_log_writer_destroy(client->writer);
    tsw_bytes_release(&client->fifos.message);
    tsw_frame_release(&client->frame);
    tsw_stream_release(&client->answers);
    tsw_free(&client->answers.allocator, client);
}

static tsw_status check_in_step(const tsw_client *client, tsw_error *error) {
    if (!client->out_of_step) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_STATE, "an earlier exchange failed; connect again");
}

tsw_status tsw_client_set_context(tsw_client *client, const char *name, tsw_error *error) {
    TSW_TRY(check_in_step(client, error));
    if (!client->writer) return TSW_OK;
    TSW_TRY(tsw_log_write_context(client->writer, name, error));
    tsw_status status = tsw_fifos_send(&client->fifos, error);
    client->out_of_step = status != TSW_OK;
    return status;
}

tsw_status tsw_client_ask(tsw_client *client, const tsw_tensor *features, size_t count,
                          const tsw_tensor **out_advice, tsw_error *error) {
    *out_advice = NULL;
    const tsw_channel_options *options = &client->fifos.options;
    TSW_TRY(check_in_step(client, error));
    TSW_TRY(client->writer ? tsw_log_write_observation(client->writer, features, count, error)
                           : tsw_frame_write_request(options->protocol, features, count,
                                                     &client->fifos.message, error));
    client->out_of_step = true;
    TSW_TRY(tsw_fifos_send(&client->fifos, error));
    tsw_status status = tsw_frame_read_answer(&client->frame, options->protocol, &client->answers,
                                              options->specs->advice, error);
    if (client->answers.ended)
        return TSW_FAIL(error, TSW_ERR_IO, "the host closed the channel without answering");
    TSW_TRY(status);
    client->out_of_step = false;
    *out_advice = client->frame.tensors;
    return TSW_OK;
}
