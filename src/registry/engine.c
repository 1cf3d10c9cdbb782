#include "tenstow/engine.h"

#include "base/error.h"

tsw_status tsw_registry_add_engine(tsw_registry *registry, const tsw_engine *engine,
                                   tsw_error *error) {
    for (uint32_t i = 0, count = engine->ops->tensor_count(engine); i < count; i++) {
        tsw_engine_tensor tensor = {0};
        engine->ops->describe(engine, i, &tensor);
        if (!tensor.spec.name || !tsw_registry_contains(registry, tensor.spec.name))
            TSW_TRY(tsw_registry_add(registry, &tensor.spec, NULL, error));
    }
    return TSW_OK;
}
