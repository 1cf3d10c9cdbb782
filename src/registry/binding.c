// A step costs what changed in it. New symbol values and map entries mark slots stale; only those
// are checked, and then only their differences are sent.
#include "tenstow/binding.h"

#include "base/arith.h"
#include "base/error.h"
#include "registry/map.h"
#include "registry/registry.h"
#include "tensor/dtype.h"

typedef enum slot_state { UNKNOWN, UNBOUND, BOUND } slot_state;

// One of the engine's tensors.
typedef struct slot {
    tsw_engine_tensor wants;
    const tsw_template *pattern; // NULL if it is not in the registry.
    uint32_t index;              // The engine's.
    bool stale;
    tsw_shape next_shape; // Checked, but not yet sent.
    slot_state state;     // What the engine was last told.
    tsw_span storage;
    tsw_shape shape;
    uint64_t hash;
} slot;

// That a slot's shape depends on a symbol. Each symbol has a list of them.
typedef struct use {
    uint32_t slot, next;
} use;

struct tsw_binding {
    tsw_region region;
    const tsw_registry *registry;
    const tsw_map *map;
    tsw_engine *engine;
    bool commits;
    uint32_t count, stale_count, symbol_count, tensor_count;
    slot *slots;       // The registry's first.
    uint32_t *map_ids; // For each slot.
    uint32_t *stale;
    uint32_t *first_use; // For each symbol.
    TSW_ARRAY(use) uses;

    // As of the last call, if `known`.
    bool known, had_values;
    int64_t *values;
    uint64_t epoch, map_revision, hash_sum;
    size_t map_count;
};

static bool note_uses(tsw_binding *binding, uint32_t at) {
    const tsw_template *pattern = binding->slots[at].pattern;
    for (int32_t axis = 0; axis < pattern->spec.rank; axis++) {
        if (pattern->expressions[axis] == TSW_NO_ID) continue;
        tsw_expression expression =
            tsw_registry_expression(binding->registry, pattern->expressions[axis]);
        for (size_t i = 0; i < expression.length; i++) {
            if (expression.code[i].opcode != TSW_CODE_SYMBOL) continue;
            uint32_t *first = &binding->first_use[expression.code[i].operand];
            if (*first != TSW_NO_ID && binding->uses.items[*first].slot == at) continue;
            if (!TSW_PUSH(&binding->region.allocator, binding->uses, (use){at, *first}))
                return false;
            *first = (uint32_t)binding->uses.count - 1;
        }
    }
    return true;
}

// Fills the slots: from the front for the registry's tensors, and from the back for the rest.
static tsw_status match_engine(tsw_binding *binding, bool *matched, tsw_error *error) {
    const tsw_registry *registry = binding->registry;
    uint32_t front = 0, back = binding->count;
    for (uint32_t index = 0; index < binding->count; index++) {
        tsw_engine_tensor wants = {0};
        binding->engine->ops->describe(binding->engine, index, &wants);
        TSW_TRY(tsw_spec_check(&wants.spec, error));
        wants.alignment = TSW_MAX(wants.alignment, tsw_dtype_alignment(wants.spec.dtype));
        uint32_t id = tsw_registry_find(registry, wants.spec.name);
        uint32_t at = id == TSW_NO_ID ? --back : front++;
        binding->slots[at] = (slot){.wants = wants, .index = index};
        binding->map_ids[at] = TSW_NO_ID;
        if (id == TSW_NO_ID) continue;
        const tsw_spec *spec =
            &(binding->slots[at].pattern = tsw_registry_template_of(registry, id))->spec;
        if (spec->dtype != wants.spec.dtype || spec->io != wants.spec.io)
            return TSW_FAIL(error, TSW_ERR_MISMATCH,
                            "\"%s\" is a %s %s in the registry but a %s %s in the engine",
                            wants.spec.name, tsw_dtype_name(spec->dtype), tsw_io_name(spec->io),
                            tsw_dtype_name(wants.spec.dtype), tsw_io_name(wants.spec.io));
        matched[id] = true;
        if (!note_uses(binding, at)) return tsw_no_memory(error);
    }
    for (uint32_t id = 0; id < binding->tensor_count; id++)
        if (!matched[id] && tsw_registry_template_of(registry, id)->spec.io != TSW_INTERNAL)
            return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "the engine has no tensor \"%s\"",
                            tsw_registry_name(registry, id));
    return TSW_OK;
}

#undef tsw_binding_create
tsw_status tsw_binding_create(const tsw_registry *registry, const tsw_map *map, tsw_engine *engine,
                              tsw_binding **out_binding, tsw_error *error) {
    return tsw_binding_create_sized(offsetof(tsw_engine_ops, commit), registry, map, engine,
                                    out_binding, error);
}

tsw_status tsw_binding_create_sized(size_t ops_size, const tsw_registry *registry,
                                    const tsw_map *map, tsw_engine *engine,
                                    tsw_binding **out_binding, tsw_error *error) {
    *out_binding = NULL;
    tsw_binding *binding = TSW_NEW(&registry->allocator, tsw_binding, 1);
    if (!binding) return tsw_no_memory(error);
    *binding =
        (tsw_binding){.region.allocator = registry->allocator,
                      .registry = registry,
                      .map = map,
                      .engine = engine,
                      .commits = ops_size > offsetof(tsw_engine_ops, commit) && engine->ops->commit,
                      .count = engine->ops->tensor_count(engine),
                      .symbol_count = tsw_registry_symbol_count(registry),
                      .tensor_count = tsw_registry_count(registry)};
    tsw_region *region = &binding->region;
    binding->slots = tsw_region_alloc(region, binding->count, sizeof(slot));
    binding->map_ids = tsw_region_alloc(region, binding->count, sizeof(uint32_t));
    binding->stale = tsw_region_alloc(region, binding->count, sizeof(uint32_t));
    binding->first_use = tsw_region_alloc(region, binding->symbol_count, sizeof(uint32_t));
    binding->values = tsw_region_alloc(region, binding->symbol_count, sizeof(int64_t));
    bool *matched = tsw_region_alloc(region, binding->tensor_count, sizeof(bool));
    tsw_status status;
    if (binding->slots && binding->map_ids && binding->stale && binding->first_use &&
        binding->values && matched) {
        for (uint32_t i = 0; i < binding->symbol_count; i++) binding->first_use[i] = TSW_NO_ID;
        status = match_engine(binding, matched, error);
    } else {
        status = tsw_no_memory(error);
    }
    if (status)
        tsw_binding_destroy(binding);
    else
        *out_binding = binding;
    return status;
}

void tsw_binding_destroy(tsw_binding *binding) {
    if (!binding) return;
    tsw_region_release(&binding->region);
    tsw_free(&binding->region.allocator, binding->uses.items);
    tsw_free(&binding->region.allocator, binding);
}

static void mark_stale(tsw_binding *binding, uint32_t at) {
    if (binding->slots[at].stale) return;
    binding->slots[at].stale = true;
    binding->stale[binding->stale_count++] = at;
}

static void find_stale(tsw_binding *binding, const int64_t *values) {
    const tsw_map *map = binding->map;
    bool forgotten = !binding->known || binding->epoch != binding->engine->epoch;
    bool all = forgotten || binding->had_values != (values != NULL);
    binding->stale_count = 0;
    for (uint32_t at = 0; all && at < binding->count; at++) {
        if (forgotten) binding->slots[at].state = UNKNOWN;
        binding->slots[at].stale = false;
        mark_stale(binding, at);
    }
    for (uint32_t symbol = 0; values && symbol < binding->symbol_count; symbol++) {
        if (values[symbol] == binding->values[symbol]) continue;
        binding->values[symbol] = values[symbol];
        const use *uses = binding->uses.items;
        for (uint32_t i = binding->first_use[symbol]; i != TSW_NO_ID; i = uses[i].next)
            mark_stale(binding, uses[i].slot);
    }
    if (binding->map_revision != map->revision) {
        uint32_t *ids = binding->map_ids;
        for (uint32_t at = 0; binding->map_count != map->tensors.count && at < binding->count; at++)
            if (ids[at] == TSW_NO_ID)
                ids[at] = tsw_map_find(map, binding->slots[at].wants.spec.name);
        const uint64_t *revisions = map->revisions.items, seen = binding->map_revision;
        for (uint32_t at = 0, count = binding->count; at < count; at++)
            if (ids[at] != TSW_NO_ID && revisions[ids[at]] > seen) mark_stale(binding, at);
    }
    binding->had_values = values != NULL;
    binding->epoch = binding->engine->epoch;
    binding->map_revision = map->revision;
    binding->map_count = map->tensors.count;
}

// NULL if the map has nothing for the slot.
static const tsw_tensor *tensor_for(const tsw_binding *binding, uint32_t at) {
    uint32_t id = binding->map_ids[at];
    return id != TSW_NO_ID && binding->map->tensors.items[id].memory
               ? &binding->map->tensors.items[id]
               : NULL;
}

static tsw_status choose_shape(const tsw_registry *registry, const tsw_template *pattern,
                               const tsw_shape *own, const int64_t *values, tsw_shape *shape,
                               tsw_error *error) {
    if (!pattern || !values || pattern->spec.rank == TSW_ANY) {
        *shape = *own;
        return pattern ? tsw_spec_admits(&pattern->spec, own, error) : TSW_OK;
    }
    shape->rank = pattern->spec.rank;
    for (int32_t i = 0; i < shape->rank; i++) {
        const tsw_dim *dim = &pattern->spec.dims[i];
        if (dim->expression)
            TSW_TRY(tsw_registry_extent(registry, pattern, i, values, &shape->dims[i], error));
        else if (dim->extent != TSW_ANY)
            shape->dims[i] = dim->extent;
        else if (own->rank == shape->rank)
            shape->dims[i] = own->dims[i];
        else
            return tsw_spec_admits(&pattern->spec, own, error);
    }
    return TSW_OK;
}

static uint64_t position(const tsw_tensor *tensor) {
    return (uintptr_t)tensor->storage.handle + tensor->storage.offset;
}

static tsw_status check(const tsw_binding *binding, slot *s, const tsw_tensor *tensor,
                        const int64_t *values, tsw_error *error) {
    const tsw_engine_tensor *wants = &s->wants;
    if (!tensor)
        return wants->flags & TSW_ENGINE_OPTIONAL
                   ? TSW_OK
                   : TSW_FAIL(error, TSW_ERR_NOT_FOUND, "no tensor was given for it");
    if (tensor->dtype != wants->spec.dtype)
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "expected %s but its tensor holds %s",
                        tsw_dtype_name(wants->spec.dtype), tsw_dtype_name(tensor->dtype));
    if (!tsw_device_can_address(wants->device, tensor->memory))
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "expected memory on %s but its tensor is on %s",
                        tsw_device_name(wants->device), tsw_device_name(tensor->memory->device));
    if (tensor->read_only && wants->spec.io != TSW_INPUT)
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "its tensor is read-only");
    uint64_t start = wants->device == TSW_DEVICE_OPENCL ? tensor->storage.offset : position(tensor);
    if (tensor->storage.bytes && start & (wants->alignment - 1))
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "its address is not a multiple of %" PRIu32,
                        wants->alignment);
    TSW_TRY(
        choose_shape(binding->registry, s->pattern, &tensor->shape, values, &s->next_shape, error));
    TSW_TRY(tsw_spec_admits(&wants->spec, &s->next_shape, error));
    return tsw_shape_fits(&s->next_shape, tensor->dtype, tensor->storage.bytes, error);
}

static tsw_status send(tsw_binding *binding, slot *s, const tsw_tensor *tensor, tsw_error *error) {
    tsw_engine *engine = binding->engine;
    slot_state was = s->state;
    s->stale = false;
    s->state = tensor ? BOUND : UNBOUND;
    binding->hash_sum -= s->hash;
    s->hash = 0;
    if (!tensor)
        return was == UNBOUND ? TSW_OK : engine->ops->set_address(engine, s->index, NULL, error);

    const tsw_span *storage = &tensor->storage;
    if (was != BOUND || storage->handle != s->storage.handle ||
        storage->offset != s->storage.offset || storage->bytes != s->storage.bytes) {
        s->storage = *storage;
        TSW_TRY(engine->ops->set_address(engine, s->index, storage, error));
    }
    if (was != BOUND || !tsw_shape_equal(&s->shape, &s->next_shape)) {
        s->shape = s->next_shape;
        if (s->wants.spec.io == TSW_INPUT || s->wants.flags & TSW_ENGINE_NEEDS_SHAPE)
            TSW_TRY(engine->ops->set_shape(engine, s->index, &s->shape, error));
    }
    // An OpenCL handle is not an address, so there the offset counts apart from it.
    uint64_t hash = tsw_mix(s->index * 16u + 1 + (uint64_t)s->shape.rank) ^ position(tensor);
    if (s->wants.device == TSW_DEVICE_OPENCL) hash = tsw_mix(hash) ^ storage->offset;
    for (int32_t i = 0; i < s->shape.rank; i++) hash = tsw_mix(hash) ^ (uint64_t)s->shape.dims[i];
    s->hash = tsw_mix(hash);
    binding->hash_sum += s->hash;
    return TSW_OK;
}

tsw_status tsw_binding_bind(tsw_binding *binding, const int64_t *values, tsw_error *error) {
    if (binding->registry->tensors.count != binding->tensor_count) {
        binding->known = false;
        return TSW_FAIL(error, TSW_ERR_STATE, "the registry grew after this binding was made");
    }
    find_stale(binding, values);
    binding->known = false;
    for (int sending = 0; sending < 2; sending++) {
        for (uint32_t i = 0; i < binding->stale_count; i++) {
            slot *s = &binding->slots[binding->stale[i]];
            const tsw_tensor *tensor = tensor_for(binding, binding->stale[i]);
            tsw_status status = sending ? send(binding, s, tensor, error)
                                        : check(binding, s, tensor, values, error);
            if (status) return TSW_FAIL_IN(error, status, "cannot bind \"%s\"", s->wants.spec.name);
        }
    }
    if (binding->commits && binding->stale_count)
        TSW_TRY(binding->engine->ops->commit(binding->engine, error));
    binding->known = true;
    return TSW_OK;
}

void tsw_binding_forget(tsw_binding *binding) { binding->known = false; }

uint64_t tsw_binding_key(const tsw_binding *binding) {
    if (!binding->known || binding->epoch != binding->engine->epoch) return 0;
    uint64_t key = binding->hash_sum + tsw_mix(binding->engine->profile + (uint64_t)1);
    return key ? key : 1;
}
