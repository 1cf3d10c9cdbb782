// Reads the expressions that exporters write: Python's operators, and SymPy's and PyTorch's
// functions.
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/names.h"
#include "registry/expression.h"

typedef struct parser {
    const char *text, *at;
    tsw_symbol_finder *find;
    void *context;
    const tsw_allocator *allocator;
    tsw_code *code;
    tsw_error *error;
    int nesting, stack;
} parser;

// An operation, and a rounding to follow it.
typedef struct spelling {
    char text[13];
    uint8_t opcode, rounding;
} spelling;

#define PLAIN(text, opcode)                                                                        \
    { text, TSW_CODE_##opcode, TSW_CODE_SAME }
// clang-format off
static const spelling functions[] = {
    PLAIN("floor", FLOOR), PLAIN("floortoint", FLOOR),
    PLAIN("ceil", CEIL), PLAIN("ceiling", CEIL), PLAIN("ceiltoint", CEIL),
    PLAIN("trunc", TRUNC), PLAIN("trunctoint", TRUNC), PLAIN("int", TRUNC),
    PLAIN("round", ROUND), PLAIN("roundtoint", ROUND),
    PLAIN("tofloat", SAME), PLAIN("identity", SAME), PLAIN("abs", ABS),
    PLAIN("mod", MODULO), PLAIN("pythonmod", MODULO),
    PLAIN("pow", POWER), PLAIN("powbynatural", POWER),
    PLAIN("min", MIN), PLAIN("max", MAX),
    PLAIN("inttruediv", DIVIDE), PLAIN("floattruediv", DIVIDE),
    {"floordiv", TSW_CODE_DIVIDE, TSW_CODE_FLOOR}, {"cleandiv", TSW_CODE_DIVIDE, TSW_CODE_FLOOR},
    {"ceildiv", TSW_CODE_DIVIDE, TSW_CODE_CEIL},
};
// Each level of precedence ends with an empty text.
static const spelling operators[][5] = {
    {PLAIN("+", ADD), PLAIN("-", SUBTRACT)},
    {{"//", TSW_CODE_DIVIDE, TSW_CODE_FLOOR}, PLAIN("/", DIVIDE), PLAIN("*", MULTIPLY),
     PLAIN("%", MODULO)},
};
// clang-format on

static tsw_status parse_level(parser *p, size_t level);

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool starts_name(char c) {
    return c == '_' || ((c | 32) >= 'a' && (c | 32) <= 'z') || (unsigned char)c >= 0x80;
}

static bool accept(parser *p, const char *token) {
    p->at += strspn(p->at, " \t\r\n");
    if (strncmp(p->at, token, strlen(token)) != 0) return false;
    p->at += strlen(token);
    return true;
}

static tsw_status expected(const parser *p, const char *what) {
    return TSW_FAIL(p->error, TSW_ERR_FORMAT, "expected %s at character %d", what,
                    (int)(p->at - p->text) + 1);
}

static tsw_status too_deep(const parser *p) {
    return TSW_FAIL(p->error, TSW_ERR_LIMIT, "it nests more than %d deep",
                    TSW_EXPRESSION_MAX_DEPTH);
}

static tsw_status emit(parser *p, tsw_opcode opcode, int64_t operand) {
    if (opcode == TSW_CODE_SAME) return TSW_OK;
    p->stack += (opcode <= TSW_CODE_SYMBOL) - (opcode >= TSW_CODE_ADD);
    if (p->stack > TSW_EXPRESSION_MAX_DEPTH) return too_deep(p);
    tsw_instruction instruction = {operand, opcode};
    return TSW_PUSH(p->allocator, *p->code, instruction) ? TSW_OK : tsw_no_memory(p->error);
}

static tsw_status emit_spelled(parser *p, const spelling *operation) {
    TSW_TRY(emit(p, operation->opcode, 0));
    return emit(p, operation->rounding, 0);
}

// "1.5" is 15/10. SymPy pads its floats with zeros, which are dropped.
static tsw_status parse_number(parser *p) {
    static const char digits[] = "0123456789";
    const char *point = p->at + strspn(p->at, digits);
    const char *end = *point == '.' ? point + 1 + strspn(point + 1, digits) : point, *last = end;
    while (last > point && last[-1] == '0') last--;
    int64_t number = 0, scale = 1;
    for (; p->at < last; p->at++) {
        if (p->at == point) continue;
        if (!tsw_multiply(number, 10, &number) || !TSW_ADD(number, *p->at - '0', &number) ||
            (p->at > point && !tsw_multiply(scale, 10, &scale)))
            return TSW_FAIL(p->error, TSW_ERR_LIMIT, "a number does not fit in 63 bits");
    }
    p->at = end;
    TSW_TRY(emit(p, TSW_CODE_NUMBER, number));
    if (scale == 1) return TSW_OK;
    TSW_TRY(emit(p, TSW_CODE_NUMBER, scale));
    return emit(p, TSW_CODE_DIVIDE, 0);
}

static tsw_status parse_arguments(parser *p, const spelling *function) {
    TSW_TRY(parse_level(p, 0));
    bool any_number = function->opcode == TSW_CODE_MIN || function->opcode == TSW_CODE_MAX;
    if (function->opcode < TSW_CODE_ADD) return emit_spelled(p, function);
    if (!accept(p, ",")) return expected(p, "\",\"");
    do {
        TSW_TRY(parse_level(p, 0));
        TSW_TRY(emit_spelled(p, function));
    } while (any_number && accept(p, ","));
    return TSW_OK;
}

static tsw_status parse_atom(parser *p) {
    if (accept(p, "(")) {
        TSW_TRY(parse_level(p, 0));
        return accept(p, ")") ? TSW_OK : expected(p, "\")\"");
    }
    if (is_digit(*p->at)) return parse_number(p);
    if (!starts_name(*p->at)) return expected(p, "a number, a symbol or \"(\"");
    const char *name = p->at;
    while (starts_name(*p->at) || is_digit(*p->at) || *p->at == '.') p->at++;
    size_t length = (size_t)(p->at - name);
    if (!accept(p, "(")) {
        uint32_t id;
        TSW_TRY(p->find(p->context, name, length, &id, p->error));
        return emit(p, TSW_CODE_SYMBOL, id);
    }
    for (size_t i = 0; i < TSW_LENGTH(functions); i++) {
        if (!tsw_text_is(name, length, functions[i].text)) continue;
        TSW_TRY(parse_arguments(p, &functions[i]));
        return accept(p, ")") ? TSW_OK : expected(p, "\")\"");
    }
    return TSW_FAIL(p->error, TSW_ERR_FORMAT, "there is no function \"%.*s\"", (int)length, name);
}

// As in Python, -a**b is -(a**b) and a**b**c is a**(b**c). All recursion passes through here.
static tsw_status parse_factor(parser *p) {
    if (++p->nesting > TSW_EXPRESSION_MAX_DEPTH) return too_deep(p);
    bool minus = accept(p, "-");
    if (minus || accept(p, "+")) {
        TSW_TRY(parse_factor(p));
        if (minus) TSW_TRY(emit(p, TSW_CODE_NEGATE, 0));
    } else {
        TSW_TRY(parse_atom(p));
        if (accept(p, "**")) {
            TSW_TRY(parse_factor(p));
            TSW_TRY(emit(p, TSW_CODE_POWER, 0));
        }
    }
    p->nesting--;
    return TSW_OK;
}

static tsw_status parse_level(parser *p, size_t level) {
    if (level == TSW_LENGTH(operators)) return parse_factor(p);
    TSW_TRY(parse_level(p, level + 1));
    for (;;) {
        const spelling *operation = operators[level];
        while (operation->text[0] && !accept(p, operation->text)) operation++;
        if (!operation->text[0]) return TSW_OK;
        TSW_TRY(parse_level(p, level + 1));
        TSW_TRY(emit_spelled(p, operation));
    }
}

tsw_status tsw_expression_compile(const char *text, tsw_symbol_finder *find, void *context,
                                  const tsw_allocator *allocator, tsw_code *code,
                                  tsw_error *error) {
    parser p = {text, text, find, context, allocator, code, error, 0, 0};
    TSW_TRY(parse_level(&p, 0));
    return *p.at ? expected(&p, "an operator") : TSW_OK;
}
