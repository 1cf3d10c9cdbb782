// A model whose inputs are a compiler's features and whose output is its advice.
#ifndef TENSTOW_ADVISE_POLICY_H
#define TENSTOW_ADVISE_POLICY_H

#include "tenstow/channel.h"
#include "tenstow/runner.h"

// One of clang's passes that can ask.
typedef struct tsw_pass {
    const char *name;
    const char *advice;  // The name of its advice.
    const char *feature; // One that marks a policy as meant for it.
    const char *enable;  // LLVM's two flags. The second is followed by the base path.
    const char *base;
} tsw_pass;

// The pass of this name, or for NULL the one that `runner`'s names point to.
tsw_status tsw_pass_choose(const char *name, const tsw_runner *runner, const tsw_pass **out_pass,
                           tsw_error *error);

typedef struct tsw_policy {
    tsw_runner *runner;
    const tsw_spec *advice;
    uint32_t output;
    const tsw_tensor *mask; // Of the indices that may be answered, where the pass has one.
    enum { TSW_ANY_ANSWER, TSW_YES_OR_NO, TSW_MASKED_INDEX, TSW_PRIORITY } legal;
    tsw_tensor answer; // With the advice's type and shape.
} tsw_policy;

// Fails with a list of the ways in which the model and the compiler differ.
tsw_status tsw_policy_check(tsw_runner *runner, const tsw_log_header *header, tsw_error *error);

// For a model that passed the check. `features` must stay where they are until the release.
tsw_status tsw_policy_bind(tsw_policy *policy, tsw_runner *runner, const tsw_log_header *header,
                           const tsw_tensor *features, const tsw_memory *memory, tsw_error *error);
void tsw_policy_release(tsw_policy *policy); // Accepts an all-zero policy.

// Sets `answer` from the features as they now are, and refuses one that the pass cannot take.
tsw_status tsw_policy_decide(tsw_policy *policy, tsw_error *error);

#endif
