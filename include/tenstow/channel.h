// Both ends of the pair of FIFOs over which a compiler asks a model for decisions: requests travel
// through BASE.out and answers through BASE.in. Use an end from one thread at a time. Neither ever
// raises SIGPIPE.
#ifndef TENSTOW_CHANNEL_H
#define TENSTOW_CHANNEL_H

#include "tenstow/log.h"

TSW_BEGIN_DECLS

// Zero means the default in every field.
typedef struct tsw_channel_options {
    uint32_t struct_size;
    tsw_protocol protocol;
    // How long the other end may be silent before TSW_ERR_CANCELLED. Default: without limit, except
    // for 30 seconds to connect.
    uint32_t timeout_ms;
    // Borrowed for as long as the end lives. A client needs `advice`, and for LLVM the features.
    // Over a pipe the advice may have one extent of TSW_ANY. A JSON host may list features, to give
    // the values of those names a type and a shape.
    const tsw_log_header *specs;
    const tsw_allocator *allocator;
} tsw_channel_options;

// The model's end.
typedef struct tsw_host tsw_host;

// Borrowed until the next. Over LLVM's channel the tensors never move.
typedef struct tsw_request {
    const tsw_tensor *tensors; // Named. NULL when the compiler has finished.
    size_t tensor_count;
    const char *context; // LLVM's function or module, or "".
} tsw_request;

// Makes the FIFOs, which must not exist, for this user alone. Does not wait for a compiler.
TSW_API tsw_status tsw_host_create(const char *base, const tsw_channel_options *options,
                                   tsw_host **out_host, tsw_error *error);
// Removes the FIFOs. End the compiler first: LLVM spins on a closed channel. Accepts NULL.
TSW_API void tsw_host_destroy(tsw_host *host);

// By default requests end when the first compiler closes the channel. After this call compilers
// may come one after another, or not at all, and requests end when `descriptor`, such as a pidfd,
// is readable. It may be -1 until you have one.
TSW_API tsw_status tsw_host_serve_until(tsw_host *host, int descriptor, tsw_error *error);

// Waits for the next request. After a timeout it can be called again.
TSW_API tsw_status tsw_host_receive(tsw_host *host, tsw_request *out_request, tsw_error *error);
// Answers it. For LLVM, `advice` needs the type and the element count of the header's.
TSW_API tsw_status tsw_host_answer(tsw_host *host, const tsw_tensor *advice, tsw_error *error);

// The specs of LLVM's channel or of the last bitstream request. NULL until they have arrived.
TSW_API const tsw_log_header *tsw_host_header(const tsw_host *host);
// How many compilations have opened LLVM's channel.
TSW_API uint64_t tsw_host_compilations(const tsw_host *host);

// The compiler's end.
typedef struct tsw_client tsw_client;

// Waits for a host to make and open the FIFOs.
TSW_API tsw_status tsw_client_connect(const char *base, const tsw_channel_options *options,
                                      tsw_client **out_client, tsw_error *error);
TSW_API void tsw_client_destroy(tsw_client *client); // Accepts NULL.

// Names the function or module that later requests belong to. Only LLVM's channel carries it.
TSW_API tsw_status tsw_client_set_context(tsw_client *client, const char *name, tsw_error *error);

// Sends host tensors and waits for the advice, which is borrowed until the next call. A host that
// goes away gives TSW_ERR_IO. Once an answer has been missed, every later call fails.
TSW_API tsw_status tsw_client_ask(tsw_client *client, const tsw_tensor *features, size_t count,
                                  const tsw_tensor **out_advice, tsw_error *error);

TSW_SIZED(tsw_host_create, tsw_channel_options,
          (const char *base, const tsw_channel_options *options, tsw_host **out_host,
           tsw_error *error),
          (base, options, out_host, error))
#define tsw_host_create tsw_host_create_sized
TSW_SIZED(tsw_client_connect, tsw_channel_options,
          (const char *base, const tsw_channel_options *options, tsw_client **out_client,
           tsw_error *error),
          (base, options, out_client, error))
#define tsw_client_connect tsw_client_connect_sized

TSW_END_DECLS
#endif
