// The model's end of a channel.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "advise/fifos.h"
#include "base/error.h"
#include "formats/mlgo/frame.h"
#include "formats/mlgo/log.h"
#include "system/system.h"

struct tsw_host {
    tsw_fifos fifos;
    bool made_answers, made_requests;
    int own_writer;     // Of the requests. May be -1.
    tsw_log_reader log; // A pipe uses only its stream.
    tsw_frame frame;
    bool owes_answer;
    uint64_t compilations;
    bool knows_next; // False just after a switch of context, which may resume an earlier one.
    uint64_t next_number;
};

static tsw_status make_fifo(const char *path, int mode, bool *out_made, int *out_descriptor,
                            tsw_error *error) {
    *out_made = mkfifo(path, 0600) == 0;
    if (*out_made) *out_descriptor = tsw_fifo_open(path, mode);
    return *out_descriptor < 0 ? tsw_system_fail(path, error) : TSW_OK;
}

// With both open from the start, a compiler's opens never wait, whatever their order.
static tsw_status open_host(tsw_host *host, const char *base, const tsw_channel_options *options,
                            tsw_error *error) {
    tsw_fifos *fifos = &host->fifos;
    host->own_writer = -1;
    tsw_log_reader_init(&host->log, tsw_fifos_source(fifos), options->allocator);
    host->frame.schema.region.allocator = host->frame.values.allocator = host->log.stream.allocator;
    TSW_TRY(tsw_fifos_init(fifos, base, options, error));
    TSW_TRY(make_fifo(fifos->answers_path, O_RDWR, &host->made_answers, &fifos->outgoing, error));
    return make_fifo(fifos->requests_path, O_RDONLY, &host->made_requests, &fifos->incoming, error);
}

#undef tsw_host_create
tsw_status tsw_host_create(const char *base, const tsw_channel_options *options,
                           tsw_host **out_host, tsw_error *error) {
    *out_host = NULL;
    tsw_channel_options chosen;
    TSW_TRY(TSW_OPTIONS_READ(&chosen, allocator, options, error));
    tsw_host *host = TSW_NEW(chosen.allocator, tsw_host, 1);
    if (!host) return tsw_no_memory(error);
    tsw_status status = open_host(host, base, &chosen, error);
    if (status == TSW_OK)
        *out_host = host;
    else
        tsw_host_destroy(host);
    return status;
}

void tsw_host_destroy(tsw_host *host) {
    if (!host) return;
    if (host->made_answers) unlink(host->fifos.answers_path);
    if (host->made_requests) unlink(host->fifos.requests_path);
    if (host->own_writer >= 0) close(host->own_writer);
    tsw_fifos_close(&host->fifos);
    tsw_bytes_release(&host->fifos.message);
    tsw_frame_release(&host->frame);
    tsw_log_reader_release(&host->log);
    tsw_free(&host->log.stream.allocator, host);
}

tsw_status tsw_host_serve_until(tsw_host *host, int descriptor, tsw_error *error) {
    // While we are a writer ourselves, no compiler's leaving ends the stream.
    if (host->own_writer < 0) host->own_writer = tsw_fifo_open(host->fifos.requests_path, O_WRONLY);
    if (host->own_writer < 0) return tsw_system_fail(host->fifos.requests_path, error);
    host->fifos.until = descriptor;
    return TSW_OK;
}

// An answer that a dead compiler left in the FIFO would shift all of the next one's.
static tsw_status check_answers_were_read(const tsw_host *host, tsw_error *error) {
    int unread = 0;
    if (host->compilations < 2 || ioctl(host->fifos.outgoing, FIONREAD, &unread) != 0 || !unread)
        return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_STATE,
                    "one of several compilations left an answer unread, which a later one could "
                    "take for its own");
}

static tsw_status receive_observation(tsw_host *host, tsw_request *request, tsw_error *error) {
    tsw_log_record record;
    do {
        TSW_TRY(tsw_log_read(&host->log, &record, error));
        host->compilations += record.kind == TSW_LOG_HEADER;
        if (record.kind == TSW_LOG_HEADER || record.kind == TSW_LOG_CONTEXT) {
            host->knows_next = record.kind == TSW_LOG_HEADER;
            host->next_number = 0;
        }
        if (record.kind == TSW_LOG_HEADER || record.kind == TSW_LOG_END)
            TSW_TRY(check_answers_were_read(host, error));
        if (record.kind == TSW_LOG_END) return TSW_OK;
    } while (record.kind != TSW_LOG_OBSERVATION);

    if (host->knows_next && record.number != host->next_number)
        return TSW_FAIL(error, TSW_ERR_STATE,
                        "observation %" PRIu64 " came in place of %" PRIu64
                        ": compilations that run at once each need a channel of their own",
                        record.number, host->next_number);
    host->knows_next = true;
    host->next_number = record.number + 1;
    *request = (tsw_request){record.tensors, record.tensor_count, record.context};
    return TSW_OK;
}

static tsw_status receive_frame(tsw_host *host, tsw_request *request, tsw_error *error) {
    const tsw_channel_options *options = &host->fifos.options;
    tsw_stream *stream = &host->log.stream;
    stream->ended = false;
    tsw_error cause;
    tsw_status status =
        tsw_frame_read_request(&host->frame, options->protocol, stream, options->specs, &cause);
    if (status == TSW_OK) *request = (tsw_request){host->frame.tensors, host->frame.count, ""};
    if (status == TSW_OK || tsw_stream_exhausted(stream)) return TSW_OK;
    return TSW_FAIL(error, status, "request at byte %" PRIu64 ": %s", stream->offset,
                    cause.message);
}

tsw_status tsw_host_receive(tsw_host *host, tsw_request *out_request, tsw_error *error) {
    *out_request = (tsw_request){.context = ""};
    if (host->owes_answer)
        return TSW_FAIL(error, TSW_ERR_STATE, "the compiler is still waiting for an answer");
    bool llvm = host->fifos.options.protocol == TSW_PROTOCOL_LLVM;
    TSW_TRY((llvm ? receive_observation : receive_frame)(host, out_request, error));
    host->owes_answer = out_request->tensors != NULL;
    return TSW_OK;
}

tsw_status tsw_host_answer(tsw_host *host, const tsw_tensor *advice, tsw_error *error) {
    if (!host->owes_answer) return TSW_FAIL(error, TSW_ERR_STATE, "no request is waiting");
    const tsw_spec *expected = host->log.schema.header.advice;
    if (expected) {
        uint64_t count;
        TSW_TRY(tsw_spec_element_count(expected, &count, error));
        if (advice->dtype != expected->dtype || tsw_tensor_element_count(advice) != count)
            return TSW_FAIL(error, TSW_ERR_MISMATCH, "\"%s\" must be %s %s, not %s %s",
                            expected->name, tsw_dtype_name(expected->dtype),
                            tsw_spec_format_shape(expected).text, tsw_dtype_name(advice->dtype),
                            tsw_shape_format(&advice->shape).text);
    }
    TSW_TRY(
        tsw_frame_write_answer(host->fifos.options.protocol, advice, &host->fifos.message, error));
    host->owes_answer = false;
    return tsw_fifos_send(&host->fifos, error);
}

const tsw_log_header *tsw_host_header(const tsw_host *host) {
    const tsw_schema *schema = host->log.schema.line ? &host->log.schema : &host->frame.schema;
    return schema->line ? &schema->header : NULL;
}

uint64_t tsw_host_compilations(const tsw_host *host) { return host->compilations; }
