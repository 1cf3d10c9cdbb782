// The C header: macros only, so that firmware pays for nothing that it does not use. A buffer's
// name appears in identifiers and escaped strings, and never in a comment.
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "base/names.h"
#include "formats/table/table.h"
#include "formats/table/text.h"
#include "report/c_text.h"
#include "tenstow/report.h"

typedef enum list { OFFSETS, SIZES, NAMES } list;

static void put_list(tsw_bytes *out, const tsw_table *table, const char *prefix, list which) {
    static const char *const titles[] = {"OFFSETS", "SIZES", "NAMES"};
    const tsw_problem *problem = &table->problem;
    tsw_bytes_printf(out, "#define %s_%s {", prefix, titles[which]);
    for (uint32_t i = 0; i < problem->buffer_count; i++) {
        tsw_label spare;
        tsw_bytes_puts(out, which == NAMES || i % 8 == 0 ? " \\\n    " : " ");
        if (which == NAMES)
            tsw_c_put_string(out, tsw_table_name(table, i, &spare));
        else
            tsw_put_count(out, "",
                          which == SIZES ? problem->buffers[i].size_bytes
                                         : tsw_table_offset(table, i));
        tsw_bytes_puts(out, which == NAMES ? "," : "u,");
    }
    tsw_bytes_puts(out, problem->buffer_count ? " \\\n}\n" : "0}\n");
}

// A word that an earlier buffer took gets the buffer's number. No word has "__", so that is new.
static tsw_status put_named(tsw_bytes *out, const tsw_table *table, const char *prefix,
                            tsw_error *error) {
    tsw_names taken = {.region.allocator = out->allocator};
    uint32_t id = 0;
    for (uint32_t i = 0; id != TSW_NO_ID && i < table->problem.buffer_count; i++) {
        tsw_label spare;
        tsw_c_word name = tsw_c_word_of(tsw_table_name(table, i, &spare));
        size_t known = taken.texts.count;
        id = tsw_names_intern(&taken, name.text, strlen(name.text));
        tsw_bytes_puts(out, "#define ");
        tsw_bytes_puts(out, prefix);
        tsw_bytes_puts(out, "_OFFSET_");
        tsw_bytes_puts(out, name.text);
        if (id < known || !name.text[0]) tsw_put_count(out, "__", i);
        tsw_put_count(out, " ", tsw_table_offset(table, i));
        tsw_bytes_puts(out, "u\n");
    }
    tsw_names_release(&taken);
    return id == TSW_NO_ID ? tsw_no_memory(error) : tsw_bytes_status(out, error);
}

// The offsets are aligned only if the arena is aligned for all of them.
static tsw_status arena_alignment(const tsw_problem *problem, uint64_t *out, tsw_error *error) {
    *out = TSW_MAX(problem->alignment, 1);
    for (uint32_t i = 0; i < problem->buffer_count; i++)
        TSW_TRY(tsw_alignment_join(out, problem->buffers[i].alignment, error));
    return TSW_OK;
}

tsw_status tsw_report_header(const tsw_table *table, const char *prefix, tsw_bytes *out,
                             tsw_error *error) {
    uint64_t arena, alignment;
    TSW_TRY(tsw_table_verify(table, 0, 0, &out->allocator, &arena, error));
    TSW_TRY(arena_alignment(&table->problem, &alignment, error));
    tsw_c_word made = tsw_c_prefix_of(prefix ? prefix : "", "plan");
    const char *p = made.text;
    tsw_bytes_printf(out,
                     "/* A static memory plan, written by tenstow. */\n"
                     "#ifndef %s_TENSTOW_PLAN_H\n#define %s_TENSTOW_PLAN_H\n\n"
                     "#include <stdint.h>\n\n"
                     "#define %s_ARENA_BYTES %" PRIu64 "u\n"
                     "#define %s_ARENA_ALIGNMENT %" PRIu64 "u\n"
                     "#define %s_BUFFER_COUNT %" PRIu32 "u\n\n"
                     "/* Wide enough for any offset or size. */\n"
                     "typedef uint%d_t %s_BYTES_T;\n\n"
                     "/* Initialisers, with an entry for each buffer. */\n",
                     p, p, p, arena, p, alignment, p, table->problem.buffer_count,
                     arena > UINT32_MAX ? 64 : 32, p);
    for (list which = OFFSETS; which <= NAMES; which++) put_list(out, table, p, which);
    tsw_bytes_puts(out, "\n/* Each buffer's offset, by name. */\n");
    TSW_TRY(put_named(out, table, p, error));
    tsw_bytes_puts(out, "\n#endif\n");
    return tsw_bytes_status(out, error);
}
