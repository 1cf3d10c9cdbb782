#include "advise/policy.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"

enum { INLINER, REGALLOC, PRIORITY };

static const tsw_pass passes[] = {
    {"inliner", "inlining_decision", "callee_users", "-enable-ml-inliner=release",
     "-inliner-interactive-channel-base="},
    {"regalloc", "index_to_evict", "mask", "-regalloc-enable-advisor=release",
     "-regalloc-evict-interactive-channel-base="},
    {"priority", "priority", "li_size", "-regalloc-enable-priority-advisor=release",
     "-regalloc-priority-interactive-channel-base="},
};

static const tsw_pass *guess_pass(const tsw_registry *registry) {
    for (size_t i = 0; i < TSW_LENGTH(passes); i++)
        if (tsw_registry_contains(registry, passes[i].advice)) return &passes[i];
    for (size_t i = 0; i < TSW_LENGTH(passes); i++)
        if (tsw_registry_contains(registry, passes[i].feature)) return &passes[i];
    return &passes[INLINER];
}

tsw_status tsw_pass_choose(const char *name, const tsw_runner *runner, const tsw_pass **out_pass,
                           tsw_error *error) {
    *out_pass = name ? NULL : guess_pass(tsw_runner_registry(runner));
    for (size_t i = 0; name && i < TSW_LENGTH(passes); i++)
        if (strcmp(name, passes[i].name) == 0) *out_pass = &passes[i];
    if (*out_pass) return TSW_OK;
    return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                    "there is no channel \"%s\": choose inliner, regalloc or priority", name);
}

static size_t find_feature(const tsw_log_header *header, const char *name) {
    size_t i = 0;
    while (i < header->feature_count && strcmp(header->features[i].name, name)) i++;
    return i;
}

// The output that has the advice's name, or else the only one.
static uint32_t find_output(const tsw_runner *runner, const char *name) {
    uint32_t count, named = tsw_registry_find(tsw_runner_registry(runner), name);
    const uint32_t *ids = tsw_runner_output_ids(runner, &count);
    for (uint32_t i = 0; i < count; i++)
        if (ids[i] == named) return named;
    return count == 1 ? ids[0] : TSW_NO_ID;
}

// The shape in which the model's tensor can hold the compiler's: the same, but for leading ones.
static bool fit_shape(const tsw_spec *model, const tsw_spec *compiler, tsw_shape *out_shape) {
    out_shape->rank = model->rank == TSW_ANY ? compiler->rank : model->rank;
    for (int32_t back = 1; back <= TSW_MAX(out_shape->rank, compiler->rank); back++) {
        int64_t extent = back <= compiler->rank ? compiler->dims[compiler->rank - back].extent : 1;
        int32_t axis = out_shape->rank - back;
        if (axis < 0) {
            if (extent != 1) return false;
            continue;
        }
        out_shape->dims[axis] = extent;
        const tsw_dim *dim = &model->dims[axis];
        bool open = model->rank == TSW_ANY || dim->expression || dim->extent == TSW_ANY;
        if (!open && dim->extent != extent) return false;
    }
    return true;
}

// A comparison gives bool and an ArgMax may be cast down; both widen to int64 without loss.
static bool fits_advice(tsw_dtype found, tsw_dtype advice) {
    char kind = tsw_dtype_kind(found);
    bool whole = kind == TSW_KIND_BOOL || kind == TSW_KIND_SIGNED || kind == TSW_KIND_UNSIGNED;
    return found == advice || (advice == TSW_I64 && whole && tsw_dtype_bits(found) <= 32);
}

// As many lines as one message holds, and a count of the rest.
typedef struct differences {
    char text[720];
    size_t size, count, shown;
} differences;

static TSW_PRINTF(2, 3) void differ(differences *list, const char *format, ...) {
    size_t room = sizeof list->text - list->size;
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(list->text + list->size, room, format, arguments);
    va_end(arguments);
    list->count++;
    list->shown += size < room;
    list->size += size < room ? size : 0;
    list->text[list->size] = '\0';
}

static void compare(differences *list, const tsw_spec *model, const tsw_spec *compiler,
                    bool types_agree) {
    tsw_shape shape;
    if (types_agree && fit_shape(model, compiler, &shape)) return;
    differ(list, "\n%s \"%s\" is %s %s, but the compiler's is %s %s", tsw_io_name(compiler->io),
           model->name, tsw_dtype_name(model->dtype), tsw_spec_format_shape(model).text,
           tsw_dtype_name(compiler->dtype), tsw_spec_format_shape(compiler).text);
}

tsw_status tsw_policy_check(tsw_runner *runner, const tsw_log_header *header, tsw_error *error) {
    if (!header->advice)
        return TSW_FAIL(error, TSW_ERR_FORMAT, "the compiler's header has no spec for the advice");
    const tsw_registry *registry = tsw_runner_registry(runner);
    differences list = {0};
    uint32_t output = find_output(runner, header->advice->name);
    if (output == TSW_NO_ID) {
        differ(&list, "\nnone of the outputs is named \"%s\"", header->advice->name);
    } else {
        tsw_spec model = tsw_registry_spec(registry, output);
        compare(&list, &model, header->advice, fits_advice(model.dtype, header->advice->dtype));
    }
    for (uint32_t id = 0; id < tsw_registry_count(registry); id++) {
        tsw_spec model = tsw_registry_spec(registry, id);
        if (model.io != TSW_INPUT) continue;
        size_t i = find_feature(header, model.name);
        if (i == header->feature_count)
            differ(&list, "\ninput \"%s\" is not one of the compiler's features", model.name);
        else
            compare(&list, &model, &header->features[i], model.dtype == header->features[i].dtype);
    }
    if (!list.count) return TSW_OK;
    char rest[48] = "";
    if (list.count > list.shown)
        (void)snprintf(rest, sizeof rest, "\nand %zu more", list.count - list.shown);
    return TSW_FAIL(error, TSW_ERR_MISMATCH,
                    "the policy does not match the compiler, which asks for \"%s\":%s%s",
                    header->advice->name, list.text, rest);
}

static void choose_rule(tsw_policy *policy, const tsw_log_header *header,
                        const tsw_tensor *features) {
    const char *name = header->advice->name;
    size_t mask = find_feature(header, passes[REGALLOC].feature);
    if (strcmp(name, passes[INLINER].advice) == 0) policy->legal = TSW_YES_OR_NO;
    if (strcmp(name, passes[PRIORITY].advice) == 0) policy->legal = TSW_PRIORITY;
    if (strcmp(name, passes[REGALLOC].advice) == 0 && mask < header->feature_count) {
        policy->legal = TSW_MASKED_INDEX;
        policy->mask = &features[mask];
    }
    if (tsw_tensor_element_count(&policy->answer) != 1) policy->legal = TSW_ANY_ANSWER;
}

tsw_status tsw_policy_bind(tsw_policy *policy, tsw_runner *runner, const tsw_log_header *header,
                           const tsw_tensor *features, const tsw_memory *memory, tsw_error *error) {
    const tsw_spec *advice = header->advice;
    *policy = (tsw_policy){runner, advice, .output = find_output(runner, advice->name)};
    tsw_shape shape;
    TSW_TRY(tsw_spec_shape(advice, &shape, error));
    TSW_TRY(
        tsw_tensor_allocate(&policy->answer, advice->name, advice->dtype, shape, memory, error));
    choose_rule(policy, header, features);
    const tsw_registry *registry = tsw_runner_registry(runner);
    for (uint32_t id = 0; id < tsw_registry_count(registry); id++) {
        tsw_spec model = tsw_registry_spec(registry, id);
        if (model.io != TSW_INPUT) continue;
        size_t i = find_feature(header, model.name);
        fit_shape(&model, &header->features[i], &shape);
        tsw_tensor view;
        TSW_TRY(tsw_tensor_view(&view, model.name, model.dtype, shape, features[i].memory,
                                features[i].storage, error));
        TSW_TRY(tsw_runner_set_input_at(runner, id, &view, error));
    }
    return TSW_OK;
}

void tsw_policy_release(tsw_policy *policy) {
    if (!policy->runner) return;
    for (uint32_t id = 0; id < tsw_registry_count(tsw_runner_registry(policy->runner)); id++)
        if (tsw_runner_input_at(policy->runner, id))
            tsw_runner_set_input_at(policy->runner, id, NULL, NULL);
    tsw_tensor_release(&policy->answer);
}

// Clang sends inf and NaN for ranges that cannot be spilled, which few policies are ready for.
static const char *find_non_finite_input(const tsw_runner *runner) {
    const tsw_registry *registry = tsw_runner_registry(runner);
    for (uint32_t id = 0; id < tsw_registry_count(registry); id++) {
        const tsw_tensor *input = tsw_runner_input_at(runner, id);
        for (uint64_t i = 0; input && i < tsw_tensor_element_count(input); i++)
            if (!isfinite(tsw_dtype_read(input->dtype, tsw_span_address(input->storage), i)))
                return tsw_registry_name(registry, id);
    }
    return NULL;
}

// A release build of LLVM checks none of this: it would index past an array, or evict a register
// that may not be evicted.
static tsw_status check_answer(const tsw_policy *policy, tsw_error *error) {
    if (policy->legal == TSW_ANY_ANSWER) return TSW_OK;
    const tsw_tensor *answer = &policy->answer, *mask = policy->mask;
    double value = tsw_dtype_read(answer->dtype, tsw_span_address(answer->storage), 0);
    const char *fault = NULL;
    if (policy->legal == TSW_YES_OR_NO) {
        if (value != 0 && value != 1) fault = "which is neither 0 nor 1";
    } else if (policy->legal == TSW_PRIORITY) {
        if (!(value > -1 && value < 0x1p32)) fault = "which is not from 0 to 2^32";
    } else if (!(value >= 0 && value < (double)tsw_tensor_element_count(mask))) {
        fault = "which is past the ends of \"mask\"";
    } else if (tsw_dtype_read(mask->dtype, tsw_span_address(mask->storage), (uint64_t)value) == 0) {
        fault = "where \"mask\" is not set";
    }
    if (!fault) return TSW_OK;
    char hint[120] = "";
    const char *input = find_non_finite_input(policy->runner);
    if (input) (void)snprintf(hint, sizeof hint, "; its input \"%.80s\" was not finite", input);
    return TSW_FAIL(error, TSW_ERR_MISMATCH, "the policy gave %s = %.17g, %s%s", answer->name,
                    value, fault, hint);
}

tsw_status tsw_policy_decide(tsw_policy *policy, tsw_error *error) {
    TSW_TRY(tsw_runner_run(policy->runner, error));
    const tsw_tensor *output = tsw_runner_output_at(policy->runner, policy->output);
    uint64_t count = tsw_tensor_element_count(&policy->answer);
    if (tsw_tensor_element_count(output) != count ||
        !fits_advice(output->dtype, policy->answer.dtype))
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "the policy gave %s %s for \"%s\", which is %s %s",
                        tsw_dtype_name(output->dtype), tsw_shape_format(&output->shape).text,
                        policy->advice->name, tsw_dtype_name(policy->advice->dtype),
                        tsw_spec_format_shape(policy->advice).text);
    void *to = tsw_span_address(policy->answer.storage);
    const void *from = tsw_span_address(output->storage);
    if (output->dtype != policy->answer.dtype)
        for (uint64_t i = 0; i < count; i++)
            ((int64_t *)to)[i] = (int64_t)tsw_dtype_read(output->dtype, from, i);
    else if (count)
        memcpy(to, from, (size_t)tsw_tensor_bytes(output));
    return check_answer(policy, error);
}
