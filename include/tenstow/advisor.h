// An ONNX policy that answers a compiler's questions over LLVM's interactive channel. Linux only.
#ifndef TENSTOW_ADVISOR_H
#define TENSTOW_ADVISOR_H

#include "tenstow/allocator.h"

// In a command, this stands for the channel's base path, and then no flags are added.
#define TSW_CHANNEL_PLACEHOLDER "{channel}"

TSW_BEGIN_DECLS

// Runs one command at a time.
typedef struct tsw_advisor tsw_advisor;

// Zero means the default in every field.
typedef struct tsw_advisor_options {
    uint32_t struct_size;
    uint32_t threads; // For the policy. Default: one.
    // Which of clang's passes asks: "inliner", "regalloc" or "priority". Default: the one that the
    // names of the policy's outputs or inputs point to, or else the inliner.
    const char *channel;
    const char *library; // The path of ONNX Runtime's shared library.
    const tsw_allocator *allocator;
} tsw_advisor_options;

typedef struct tsw_advisor_result {
    int32_t exit_status; // The command's. As in a shell, 128 plus the signal that killed it.
    uint64_t compilations;
    uint64_t decisions;
} tsw_advisor_result;

TSW_API tsw_status tsw_advisor_open(const char *policy_path, const tsw_advisor_options *options,
                                    tsw_advisor **out_advisor, tsw_error *error);
TSW_API void tsw_advisor_destroy(tsw_advisor *advisor); // Accepts NULL.

TSW_API const char *tsw_advisor_channel(const tsw_advisor *advisor);

// Runs `command`, which ends in NULL and is looked up in PATH, with clang's flags for the channel
// added, and answers until it ends. A command that fails by itself is no failure of this call.
// When the policy does not match the compiler or gives an illegal answer, the command is ended
// unanswered. No FIFO and no process of the command outlives the call, even if the caller is
// killed.
//
// Unless `log_path` is NULL, a command that succeeds leaves a log there, with each decision as the
// last feature.
TSW_API tsw_status tsw_advisor_run(tsw_advisor *advisor, char *const *command, const char *log_path,
                                   tsw_advisor_result *out_result, tsw_error *error);

// Ends the command, and makes this run, or else the next, return TSW_ERR_CANCELLED. Safe in a
// signal handler and from any thread.
TSW_API void tsw_advisor_cancel(tsw_advisor *advisor);

TSW_SIZED(tsw_advisor_open, tsw_advisor_options,
          (const char *policy_path, const tsw_advisor_options *options, tsw_advisor **out_advisor,
           tsw_error *error),
          (policy_path, options, out_advisor, error))
#define tsw_advisor_open tsw_advisor_open_sized

TSW_END_DECLS
#endif
