// A log of what a compiler asked and what it was told. As in LLVM's own training logs, the decision
// is the last feature.
#ifndef TENSTOW_ADVISE_RECORDER_H
#define TENSTOW_ADVISE_RECORDER_H

#include "tenstow/channel.h"

typedef struct tsw_recorder {
    tsw_output *output; // NULL when nothing is to be recorded.
    tsw_log_writer *writer;
    tsw_bytes pending, context;
    tsw_tensor *row;
    uint64_t compilation; // That of the last row.
} tsw_recorder;

// `path` may be NULL. Release the recorder even after a failure.
tsw_status tsw_recorder_open(tsw_recorder *recorder, const char *path,
                             const tsw_allocator *allocator, tsw_error *error);
tsw_status tsw_recorder_add(tsw_recorder *recorder, const tsw_host *host,
                            const tsw_request *request, const tsw_tensor *answer, tsw_error *error);
tsw_status tsw_recorder_commit(tsw_recorder *recorder, const tsw_host *host, tsw_error *error);
void tsw_recorder_release(tsw_recorder *recorder);

#endif
