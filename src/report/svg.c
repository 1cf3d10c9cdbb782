// The still picture. It has no background, and its grey reads on both white and black.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "formats/table/table.h"
#include "formats/table/text.h"
#include "report/scene.h"
#include "tenstow/report.h"

// In pixels, from the top left of a plan's panel.
enum {
    WIDTH = 880,
    LEFT = 66,
    PLOT_WIDTH = WIDTH - LEFT - 8,
    PLOT_TOP = 50,
    PLOT_HEIGHT = 250,
    STRIP_BOTTOM = PLOT_TOP + PLOT_HEIGHT + 64,
    STRIP_HEIGHT = 50,
    PANEL_HEIGHT = STRIP_BOTTOM + 28,
    LEGEND_HEIGHT = 20,
    LETTER_WIDTH = 6,
};
#define GREY "#737d8c"
#define ORANGE "#e2622b"
#define BLUE "#5f82ea"
#define RED "#e0446a"

typedef struct picture {
    tsw_bytes *out;
    const tsw_scene *scene;
    uint64_t top;
    bool *painted; // For each pixel of the plot.
} picture;

// Within the plot, from its top left.
typedef struct rectangle {
    int left, right, top, bottom;
} rectangle;

static int scaled(double value, uint64_t whole, int pixels) {
    return (int)lround(value / (double)TSW_MAX(whole, 1) * pixels);
}

static int x_of(const picture *p, double step) {
    return LEFT + scaled(step, p->scene->length, PLOT_WIDTH);
}

static int y_of(const picture *p, uint64_t address) {
    return PLOT_TOP + PLOT_HEIGHT - scaled((double)address, p->top, PLOT_HEIGHT);
}

static int strip_y_of(const picture *p, uint64_t bytes) {
    return STRIP_BOTTOM - scaled((double)TSW_MIN(bytes, p->top), p->top, STRIP_HEIGHT);
}

static const char *next_letter(const char *text) {
    size_t length = tsw_utf8_length(text);
    return text + (length ? length : 1);
}

static size_t count_letters(const char *text) {
    size_t count = 0;
    for (; *text; text = next_letter(text)) count++;
    return count;
}

// At most `most` letters of any bytes, as XML. The end of a long name says more than its start.
static void put_text(tsw_bytes *out, const char *text, size_t most) {
    size_t count = count_letters(text);
    if (count > most) {
        tsw_bytes_puts(out, "&#8230;");
        for (; count >= most; count--) text = next_letter(text);
    }
    for (; *text; text = next_letter(text)) {
        size_t length = tsw_utf8_length(text);
        // XML forbids control characters, U+FFFE and U+FFFF, even when escaped.
        if (!length || (unsigned char)*text < ' ' || !strncmp(text, "\xEF\xBF\xBE", 3) ||
            !strncmp(text, "\xEF\xBF\xBF", 3))
            tsw_bytes_puts(out, "&#65533;");
        else if (strchr("<>&", *text))
            tsw_bytes_printf(out, "&#%d;", *text);
        else
            tsw_bytes_append(out, text, length);
    }
}

// In whole pixels, at least one each way.
static rectangle place(const picture *p, const tsw_scene_box *box) {
    rectangle r = {x_of(p, (double)box->lower) - LEFT, x_of(p, (double)box->upper) - LEFT,
                   y_of(p, box->address + box->bytes) - PLOT_TOP, y_of(p, box->address) - PLOT_TOP};
    r.left = TSW_MIN(r.left, PLOT_WIDTH - 1);
    r.right = TSW_MAX(r.right, r.left + 1);
    r.bottom = TSW_MAX(r.bottom, 1);
    r.top = TSW_MIN(r.top, r.bottom - 1);
    return r;
}

// Whether any of the pixels was not yet painted.
static bool paint(picture *p, rectangle r) {
    bool fresh = false;
    for (int y = r.top; y < r.bottom; y++) {
        bool *row = p->painted + y * PLOT_WIDTH + r.left;
        size_t width = (size_t)(r.right - r.left);
        fresh = fresh || memchr(row, false, width);
        if (fresh) memset(row, true, width);
    }
    return fresh;
}

// A sliver on pixels that are already painted is left out, which bounds the size of the file.
static void put_boxes(picture *p) {
    const tsw_scene *scene = p->scene;
    memset(p->painted, false, (size_t)PLOT_WIDTH * PLOT_HEIGHT);
    uint32_t open_colour = TSW_COLOURS;
    for (const tsw_scene_box *box = scene->boxes; box < scene->boxes + scene->box_count; box++) {
        rectangle r = place(p, box);
        int width = r.right - r.left, height = r.bottom - r.top;
        if (!paint(p, r) && (width < 4 || height < 4)) continue;
        if (box->colour != open_colour)
            tsw_bytes_printf(p->out, "%s<path fill=\"%s\" d=\"",
                             open_colour < TSW_COLOURS ? "\"/>\n" : "",
                             tsw_scene_colours[box->colour]);
        open_colour = box->colour;
        // A seam of one pixel sets each buffer apart from its neighbours.
        width -= width > 3;
        height -= height > 3;
        tsw_bytes_printf(p->out, "M%d %dh%dv-%dh-%dz", LEFT + r.left, PLOT_TOP + r.bottom, width,
                         height, width);
    }
    if (open_colour < TSW_COLOURS) tsw_bytes_puts(p->out, "\"/>\n");
}

// Topmost first, so that a parent's name gives way to those inside it.
static void put_names(picture *p) {
    const tsw_scene *scene = p->scene;
    memset(p->painted, false, (size_t)PLOT_WIDTH * PLOT_HEIGHT);
    tsw_bytes_puts(p->out, "<g fill=\"#10162a\" font-size=\"10\" font-family=\"ui-monospace,Menlo,"
                           "Consolas,'DejaVu Sans Mono',monospace\">\n");
    for (uint32_t i = scene->box_count; i-- > 0;) {
        const tsw_scene_box *box = &scene->boxes[i];
        rectangle r = place(p, box);
        if (r.right - r.left < 20 || r.bottom - r.top < 14) continue;
        bool covered = p->painted[(r.top + 7) * PLOT_WIDTH + r.left + 7];
        paint(p, r);
        tsw_label spare;
        const char *name = tsw_table_name(scene->table, box->buffer, &spare);
        size_t room = (size_t)(r.right - r.left - 7) / LETTER_WIDTH;
        if (covered || (room < 6 && count_letters(name) > room)) continue;
        tsw_bytes_printf(p->out, "<text x=\"%d\" y=\"%d\">", LEFT + r.left + 3,
                         PLOT_TOP + r.top + 11);
        put_text(p->out, name, room);
        tsw_bytes_puts(p->out, "</text>\n");
    }
    tsw_bytes_puts(p->out, "</g>\n");
}

static void put_label(tsw_bytes *out, int x, int y, const char *anchor, const char *text) {
    tsw_bytes_printf(out, "<text x=\"%d\" y=\"%d\" text-anchor=\"%s\">%s</text>\n", x, y, anchor,
                     text);
}

static void put_rule(tsw_bytes *out, int y, const char *colour, const char *style) {
    tsw_bytes_printf(out, "<path d=\"M%d %d.5h%d\" stroke=\"%s\" %s/>\n", LEFT, y, PLOT_WIDTH,
                     colour, style);
}

// Without the ".0" that every tick would have.
static tsw_label size_label(uint64_t bytes) {
    tsw_label label = tsw_size_label(bytes);
    char *zero = strstr(label.text, ".0");
    if (zero) memmove(zero, zero + 2, strlen(zero + 2) + 1);
    return label;
}

static void put_axes(const picture *p) {
    const tsw_scene *scene = p->scene;
    uint64_t tick = 1;
    while (p->top / tick > 6) tick *= 2;
    for (uint64_t i = 0; i <= p->top / tick; i++) {
        put_rule(p->out, y_of(p, i * tick), GREY, "opacity=\".2\"");
        put_label(p->out, LEFT - 7, y_of(p, i * tick) + 4, "end", size_label(i * tick).text);
    }
    int64_t last = (int64_t)((uint64_t)scene->origin + scene->length);
    uint64_t most = last > 99999999 || scene->origin < -99999999 ? 5 : 11;
    tick = 1;
    for (int i = 0; scene->length / tick > most; i++) tick = i % 3 == 1 ? tick / 2 * 5 : tick * 2;
    uint64_t first = (tick - (uint64_t)(scene->origin % (int64_t)tick)) % tick;
    for (uint64_t i = 0; first < scene->length && i <= (scene->length - first - 1) / tick; i++) {
        uint64_t step = first + i * tick;
        char text[24];
        (void)snprintf(text, sizeof text, "%" PRId64, (int64_t)((uint64_t)scene->origin + step));
        int x = x_of(p, (double)step + 0.5);
        put_label(p->out, x, STRIP_BOTTOM + 15, x > WIDTH - 30 ? "end" : "middle", text);
    }
    put_label(p->out, LEFT - 22, STRIP_BOTTOM + 15, "end", "step");
    put_label(p->out, LEFT - 7, STRIP_BOTTOM - STRIP_HEIGHT / 2 + 4, "end", "alive");
}

// Each column of pixels shows the most that is alive within it, so that no spike is lost.
static void put_curve(const picture *p) {
    uint64_t most[PLOT_WIDTH] = {0};
    const tsw_level *levels = p->scene->curve.items;
    for (size_t i = 0; i + 1 < p->scene->curve.count; i++) {
        rectangle r =
            place(p, &(tsw_scene_box){.lower = levels[i].step, .upper = levels[i + 1].step});
        for (int x = r.left; x < r.right; x++) most[x] = TSW_MAX(most[x], levels[i].bytes);
    }
    tsw_bytes_printf(p->out,
                     "<path fill=\"" BLUE "\" fill-opacity=\".22\" stroke=\"" BLUE
                     "\" stroke-linejoin=\"round\" d=\"M%d %d",
                     LEFT, STRIP_BOTTOM);
    for (int x = 0, last = STRIP_BOTTOM; x < PLOT_WIDTH; x++) {
        int y = strip_y_of(p, most[x]);
        if (y != last) tsw_bytes_printf(p->out, "H%dV%d", LEFT + x, y);
        last = y;
    }
    tsw_bytes_printf(p->out, "H%dV%d\"/>\n", LEFT + PLOT_WIDTH, STRIP_BOTTOM);
}

static void put_marks(const picture *p) {
    const tsw_scene *scene = p->scene;
    const tsw_table *table = scene->table;
    static const char dashed[] = "stroke-dasharray=\"5 4\"";
    put_rule(p->out, y_of(p, TSW_MIN(scene->bound_bytes, p->top)) - 1, GREY, dashed);
    put_rule(p->out, strip_y_of(p, scene->bound_bytes) - 1, GREY, dashed);
    if (table->capacity_bytes && table->capacity_bytes <= p->top)
        put_rule(p->out, y_of(p, table->capacity_bytes) - 1, RED, "");
    if (!scene->bound_bytes) return;
    int x = x_of(p, (double)scene->peak + 0.5);
    int64_t step = (int64_t)((uint64_t)scene->origin + scene->peak);
    const char *anchor = x < LEFT + 120 ? "start" : x > WIDTH - 120 ? "end" : "middle";
    tsw_bytes_printf(p->out,
                     "<g fill=\"" ORANGE "\"><path d=\"M%d.5 %dV%d\" stroke=\"" ORANGE
                     "\" stroke-dasharray=\"2 3\"/><circle cx=\"%d.5\" cy=\"%d\" r=\"3\"/>\n"
                     "<text x=\"%d\" y=\"%d\" text-anchor=\"%s\">peak at step %" PRId64,
                     x, PLOT_TOP - 5, STRIP_BOTTOM, x, strip_y_of(p, scene->bound_bytes), x,
                     PLOT_TOP - 10, anchor, step);
    const char *name = tsw_table_step_name(table, step);
    if (name) {
        tsw_bytes_puts(p->out, ", ");
        put_text(p->out, name, 24);
    }
    tsw_bytes_puts(p->out, "</text></g>\n");
}

static void put_panel(picture *p, uint32_t index) {
    const tsw_scene *scene = p->scene;
    const tsw_table *table = scene->table;
    tsw_bytes_printf(p->out,
                     "<g transform=\"translate(0 %u)\">\n"
                     "<text x=\"%d\" y=\"18\" font-size=\"15\" font-weight=\"600\">",
                     (unsigned)(index * PANEL_HEIGHT), LEFT);
    const char *title = table->title ? table->title : "Memory plan";
    char heading[256];
    (void)snprintf(heading, sizeof heading, "%.*s", (int)strcspn(title, "\n"), title);
    put_text(p->out, heading, 40);
    tsw_bytes_printf(p->out,
                     "</text>\n<text x=\"%d\" y=\"18\" font-size=\"13\" text-anchor=\"end\">"
                     "%s buffers &#183; lower bound %s &#183; "
                     "<tspan font-weight=\"600\">%s %s</tspan></text>\n",
                     LEFT + PLOT_WIDTH, TSW_COUNT(table->problem.buffer_count),
                     size_label(scene->bound_bytes).text, tsw_scene_noun(scene),
                     size_label(scene->arena_bytes).text);
    put_axes(p);
    put_boxes(p);
    put_names(p);
    put_curve(p);
    put_marks(p);
    tsw_bytes_puts(p->out, "</g>\n");
}

static void put_legend(tsw_bytes *out, int y, bool capacity) {
    static const char *const ramps[] = {"buffers, small to large", "alive at the peak"};
    for (int i = 0; i < TSW_COLOURS; i++) {
        int x = LEFT + i / TSW_SHADES * 196 + i % TSW_SHADES * 6;
        tsw_bytes_printf(out, "<path fill=\"%s\" d=\"M%d %dh6v-9h-6z\"/>", tsw_scene_colours[i], x,
                         y);
        if (i % TSW_SHADES == TSW_SHADES - 1)
            put_label(out, x + 13, y, "start", ramps[i / TSW_SHADES]);
    }
    for (int i = 0; i <= (int)capacity; i++) {
        int x = LEFT + 360 + i * 130;
        tsw_bytes_printf(out, "<path d=\"M%d %d.5h32\" stroke=\"%s\"/>", x, y - 5,
                         i ? RED : GREY "\" stroke-dasharray=\"5 4");
        put_label(out, x + 39, y, "start", i ? "capacity" : "lower bound");
    }
}

tsw_status tsw_report_svg(const tsw_table *tables, uint32_t count, tsw_bytes *out,
                          tsw_error *error) {
    picture p = {.out = out};
    TSW_TRY(tsw_scene_top(tables, count, &p.top, error));
    p.painted = TSW_NEW(&out->allocator, bool, PLOT_WIDTH *PLOT_HEIGHT);
    if (!p.painted) return tsw_no_memory(error);
    int height = (int)(count * PANEL_HEIGHT + LEGEND_HEIGHT);
    tsw_bytes_printf(out,
                     "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
                     "viewBox=\"0 0 %d %d\" role=\"img\" fill=\"" GREY "\" font-size=\"11\" "
                     "font-family=\"system-ui,'Segoe UI',Helvetica,Arial,sans-serif\">\n"
                     "<title>Buffers over steps and addresses</title>\n",
                     WIDTH, height, WIDTH, height);
    tsw_status status = TSW_OK;
    bool capacity = false;
    for (uint32_t i = 0; status == TSW_OK && i < count; i++) {
        tsw_scene scene;
        status = tsw_scene_build(&scene, &tables[i], &out->allocator, error);
        p.scene = &scene;
        if (status == TSW_OK) put_panel(&p, i);
        tsw_scene_release(&scene);
        capacity |= tables[i].capacity_bytes && tables[i].capacity_bytes <= p.top;
    }
    tsw_free(&out->allocator, p.painted);
    TSW_TRY(status);
    put_legend(out, height - 7, capacity);
    tsw_bytes_puts(out, "</svg>\n");
    return tsw_bytes_status(out, error);
}
