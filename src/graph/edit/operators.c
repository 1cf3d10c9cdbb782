#include "graph/edit/operators.h"

#include <stdlib.h>
#include <string.h>

#define IN(index) (1 << (index))

static const ir_operator operators[] = {
#define STANDARD(type, ...) {"", #type, OP_##type, .rule = __VA_ARGS__},
#define MICROSOFT(type, ...) {"com.microsoft", #type, OP_ms_##type, .rule = __VA_ARGS__},
#define NCHWC(type, ...) {"com.microsoft.nchwc", #type, OP_nchwc_##type, .rule = __VA_ARGS__},
#define TENSTOW(type, ...) {"tenstow", #type, OP_tenstow_##type, .rule = __VA_ARGS__},
#include "graph/edit/operator_table.h"
    {"", "", OP_UNKNOWN, .rule = AXES_UNKNOWN},
};

static int by_domain_and_type(const void *left, const void *right) {
    const ir_operator *a = left, *b = right;
    int order = strcmp(a->domain, b->domain);
    return order ? order : strcmp(a->type, b->type);
}

const ir_operator *tsw_operator_find(const char *domain, const char *type) {
    const ir_operator key = {.domain = domain, .type = type};
    const ir_operator *found = bsearch(&key, operators, OP_UNKNOWN, sizeof key, by_domain_and_type);
    return found ? found : &operators[OP_UNKNOWN];
}

const ir_operator *tsw_operator_get(ir_opcode code) { return &operators[code]; }
