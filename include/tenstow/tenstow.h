// The core: everything that needs only C11 and libc. The other headers are included one by one.
#ifndef TENSTOW_TENSTOW_H
#define TENSTOW_TENSTOW_H

#include "tenstow/allocator.h"
#include "tenstow/backend.h"
#include "tenstow/binding.h"
#include "tenstow/builder.h"
#include "tenstow/dtype.h"
#include "tenstow/engine.h"
#include "tenstow/graph.h"
#include "tenstow/layout.h"
#include "tenstow/liveness.h"
#include "tenstow/loader.h"
#include "tenstow/map.h"
#include "tenstow/memory.h"
#include "tenstow/plan.h"
#include "tenstow/problem.h"
#include "tenstow/registry.h"
#include "tenstow/run.h"
#include "tenstow/schedule.h"
#include "tenstow/shape.h"
#include "tenstow/spec.h"
#include "tenstow/status.h"
#include "tenstow/symbolic.h"
#include "tenstow/tensor.h"
#include "tenstow/units.h"

#endif
