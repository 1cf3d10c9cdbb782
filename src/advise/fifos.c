#include "advise/fifos.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/arith.h"
#include "base/error.h"
#include "system/clock.h"
#include "system/system.h"

tsw_status tsw_fifos_init(tsw_fifos *fifos, const char *base, const tsw_channel_options *options,
                          tsw_error *error) {
    fifos->incoming = fifos->outgoing = fifos->until = -1;
    fifos->message.allocator = tsw_allocator_keep(options->allocator);
    fifos->options = *options;
    if (options->protocol > TSW_PROTOCOL_JSON)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "%" PRIu32 " is not a protocol",
                        options->protocol);
    if (snprintf(fifos->answers_path, PATH_MAX, "%s.in", base) >= PATH_MAX ||
        snprintf(fifos->requests_path, PATH_MAX, "%s.out", base) >= PATH_MAX)
        return TSW_FAIL(error, TSW_ERR_ARGUMENT, "the channel's path is too long");
    return TSW_OK;
}

void tsw_fifos_close(tsw_fifos *fifos) {
    if (fifos->outgoing >= 0) close(fifos->outgoing);
    if (fifos->incoming >= 0) close(fifos->incoming);
    fifos->incoming = fifos->outgoing = -1;
}

int tsw_fifo_open(const char *path, int mode) {
    struct stat info;
    if (stat(path, &info) != 0) return -1;
    if (S_ISFIFO(info.st_mode)) return open(path, mode | O_NONBLOCK | O_CLOEXEC);
    errno = EMEDIUMTYPE;
    return -1;
}

int64_t tsw_fifos_clock_ms(void) { return (int64_t)(tsw_clock_seconds(CLOCK_MONOTONIC) * 1000); }

// Waits until a read or a write can go on, or the other end has gone.
static tsw_status await(const tsw_fifos *fifos, bool writing, bool *out_gone, tsw_error *error) {
    struct pollfd watched[] = {{fifos->incoming, writing ? 0 : POLLIN, 0},
                               {fifos->until, POLLIN, 0},
                               {fifos->outgoing, POLLOUT, 0}};
    int64_t limit = fifos->options.timeout_ms, start = limit ? tsw_fifos_clock_ms() : 0;
    for (int64_t left = limit ? limit : -1; left;) {
        int ready = poll(watched, writing ? 3 : 2, (int)TSW_MIN(left, INT_MAX));
        *out_gone = (watched[0].revents & ~POLLIN) || watched[1].revents;
        if (ready > 0) return TSW_OK;
        if (ready < 0 && errno != EINTR) return tsw_system_fail("the channel", error);
        if (!limit) continue;
        left = start + limit - tsw_fifos_clock_ms();
        left = TSW_MAX(left, 0);
    }
    return TSW_FAIL(error, TSW_ERR_CANCELLED, "the other end was silent for %s ms",
                    TSW_COUNT(limit));
}

// It must wait first: before any writer has come, a read would report the end.
static tsw_status receive(void *context, void *data, size_t capacity, size_t *out_size,
                          tsw_error *error) {
    const tsw_fifos *fifos = context;
    for (bool gone = false; !gone;) {
        TSW_TRY(await(fifos, false, &gone, error));
        ssize_t size = read(fifos->incoming, data, capacity);
        if (size >= 0) {
            *out_size = (size_t)size;
            return TSW_OK;
        }
        if (errno != EAGAIN) return tsw_system_fail("the channel", error);
    }
    *out_size = 0;
    return TSW_OK;
}

tsw_source tsw_fifos_source(tsw_fifos *fifos) { return (tsw_source){receive, fifos}; }

tsw_status tsw_fifos_send(tsw_fifos *fifos, tsw_error *error) {
    size_t size = fifos->message.size;
    fifos->message.size = 0;
    for (size_t sent = 0; sent < size;) {
        ssize_t count = write(fifos->outgoing, fifos->message.data + sent, size - sent);
        if (count >= 0) {
            sent += (size_t)count;
            continue;
        }
        if (errno != EAGAIN) return tsw_system_fail("the channel", error);
        bool gone;
        TSW_TRY(await(fifos, true, &gone, error));
        if (gone) return TSW_FAIL(error, TSW_ERR_IO, "the other end closed the channel");
    }
    return TSW_OK;
}
