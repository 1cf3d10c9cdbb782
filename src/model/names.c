#include "model/names.h"

#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "registry/registry.h"
#include "tenstow/onnx.h"

const char *tsw_role_name(tsw_role role) {
    static const char *const names[] = {
        [TSW_ROLE_IDS] = "input_ids",
        [TSW_ROLE_MASK] = "attention_mask",
        [TSW_ROLE_POSITIONS] = "position_ids",
        [TSW_ROLE_CACHE_POSITIONS] = "cache_position",
        [TSW_ROLE_USE_CACHE] = "use_cache_branch",
        [TSW_ROLE_LOGITS_TO_KEEP] = "num_logits_to_keep",
        [TSW_ROLE_EMBEDDINGS] = "inputs_embeds",
        [TSW_ROLE_ENCODED] = "encoder_hidden_states",
        [TSW_ROLE_ENCODER_MASK] = "encoder_attention_mask",
        [TSW_ROLE_LOGITS] = TSW_ONNX_LOGITS,
    };
    return names[role];
}

static uint32_t find(const tsw_registry *registry, const char *name, tsw_io io) {
    uint32_t id = tsw_registry_find(registry, name);
    return id != TSW_NO_ID && tsw_registry_spec(registry, id).io == io ? id : TSW_NO_ID;
}

uint32_t tsw_role_find(const tsw_registry *registry, tsw_role role) {
    return find(registry, tsw_role_name(role), role == TSW_ROLE_LOGITS ? TSW_OUTPUT : TSW_INPUT);
}

// What follows `prefix` in `text`, or NULL.
static const char *after(const char *text, const char *prefix) {
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

// present.0.key comes from past_key_values.0.key, present_0 from past_0, and present_conv_state_0
// from conv_state_0.
uint32_t tsw_guess_past_named(const tsw_registry *registry, const char *output, bool unpaired) {
    static const char *const stems[] = {"past_key_values", "past", ""};
    const char *rest = after(output, "present");
    for (size_t i = 0; rest && i < TSW_LENGTH(stems); i++) {
        if (!*stems[i] && (*rest++ != '_' || !strstr(rest, "state"))) break;
        char name[256];
        if (snprintf(name, sizeof name, "%s%s", stems[i], rest) >= (int)sizeof name) break;
        uint32_t input = find(registry, name, TSW_INPUT);
        if (input != TSW_NO_ID && !(unpaired && tsw_registry_is_paired(registry, input)))
            return input;
    }
    return TSW_NO_ID;
}

uint32_t tsw_guess_past_of(const tsw_registry *registry, uint32_t output) {
    tsw_spec spec = tsw_registry_spec(registry, output);
    if (spec.io != TSW_OUTPUT || tsw_registry_is_paired(registry, output)) return TSW_NO_ID;
    return tsw_guess_past_named(registry, spec.name, true);
}

bool tsw_guess_is_cache(const char *input) { return after(input, "past"); }
bool tsw_guess_is_cross_attention(const char *input) { return strstr(input, ".encoder."); }
bool tsw_guess_is_mask(const char *input) { return strcasestr(input, "mask"); }
bool tsw_guess_is_past_length(const char *dimension) { return strstr(dimension, "past"); }
