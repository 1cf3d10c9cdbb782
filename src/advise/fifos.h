// One end's two descriptors, and every wait on them.
#ifndef TENSTOW_ADVISE_FIFOS_H
#define TENSTOW_ADVISE_FIFOS_H

#include <limits.h>

#include "tenstow/channel.h"

typedef struct tsw_fifos {
    tsw_channel_options options;
    char requests_path[PATH_MAX], answers_path[PATH_MAX];
    // Neither blocks. The outgoing one is also open for reading, so a write never raises SIGPIPE;
    // it is the incoming one that shows when the other end has gone.
    int incoming, outgoing;
    int until;         // When this is readable, the other end counts as gone. May be -1.
    tsw_bytes message; // Waiting to be sent.
} tsw_fifos;

// Opens nothing. The rest may be called even if it fails.
tsw_status tsw_fifos_init(tsw_fifos *fifos, const char *base, const tsw_channel_options *options,
                          tsw_error *error);
void tsw_fifos_close(tsw_fifos *fifos);

// Without waiting, and only if the path is a FIFO. Otherwise -1, with the cause in errno.
int tsw_fifo_open(const char *path, int mode);

tsw_source tsw_fifos_source(tsw_fifos *fifos);
// Sends the message and empties it.
tsw_status tsw_fifos_send(tsw_fifos *fifos, tsw_error *error);

int64_t tsw_fifos_clock_ms(void);

#endif
