// The page: page.html, page.css and the scripts, around the plans as JSON.
#include "base/error.h"
#include "formats/table/table.h"
#include "formats/table/text.h"
#include "report/scene.h"
#include "tenstow/report.h"

static const char page_html[] = {
#include "report/page.html.inc"
};
static const char page_css[] = {
#include "report/page.css.inc"
};
static const char chart_js[] = {
#include "report/chart.js.inc"
};
static const char page_js[] = {
#include "report/page.js.inc"
};

static void put_texts(tsw_bytes *out, const char *key, const char *const *texts, uint32_t count) {
    tsw_bytes_printf(out, ",\n\"%s\":[", key);
    for (uint32_t i = 0; texts && i < count; i++)
        tsw_put_json_text(out, i ? "," : "", texts[i] ? texts[i] : "");
    tsw_bytes_puts(out, "]");
}

// What the pieces do not tell: each buffer's name and parent, and the extent of any that is not
// exactly one piece.
static void put_buffers(tsw_bytes *out, const tsw_scene *scene) {
    const tsw_table *table = scene->table;
    const tsw_problem *problem = &table->problem;
    tsw_bytes_puts(out, ",\n\"names\":[");
    for (uint32_t i = 0; i < problem->buffer_count; i++) {
        tsw_label spare;
        tsw_put_json_text(out, i ? "," : "", tsw_table_name(table, i, &spare));
    }
    tsw_bytes_puts(out, "],\n\"parents\":{");
    for (uint32_t i = 0, written = 0; i < problem->buffer_count; i++) {
        if (problem->buffers[i].placement != TSW_PLACE_INSIDE) continue;
        tsw_put_count(out, written++ ? ",\"" : "\"", i);
        tsw_put_count(out, "\":", problem->buffers[i].parent);
    }
    tsw_bytes_puts(out, "},\n\"whole\":{");
    for (uint32_t i = 0, written = 0; i < problem->buffer_count; i++) {
        const tsw_buffer *buffer = &problem->buffers[i];
        if (!buffer->gap_count && buffer->size_bytes && buffer->lower < buffer->upper) continue;
        tsw_put_count(out, written++ ? ",\"" : "\"", i);
        tsw_put_count(out, "\":[", (uint64_t)buffer->lower - (uint64_t)scene->origin);
        tsw_put_count(out, ",", (uint64_t)buffer->upper - (uint64_t)scene->origin);
        tsw_put_count(out, ",", tsw_table_offset(table, i));
        tsw_put_count(out, ",", buffer->size_bytes);
        tsw_bytes_puts(out, "]");
    }
    tsw_bytes_puts(out, "}");
}

static void put_plan(tsw_bytes *out, const tsw_scene *scene) {
    const tsw_table *table = scene->table;
    tsw_put_json_text(out, "{\"title\":", table->title ? table->title : "");
    tsw_put_json_text(out, ",\"status\":", table->status ? table->status : "");
    tsw_put_step(out, ",\"origin\":\"", scene->origin);
    tsw_put_count(out, "\",\"length\":", scene->length);
    tsw_put_count(out, ",\"arena\":", scene->arena_bytes);
    tsw_put_count(out, ",\"bound\":", scene->bound_bytes);
    tsw_put_count(out, ",\"peak\":", scene->peak);
    tsw_put_count(out, ",\"capacity\":", table->capacity_bytes);
    tsw_put_json_text(out, ",\"noun\":", tsw_scene_noun(scene));
    put_buffers(out, scene);
    put_texts(out, "shapes", table->shapes, table->problem.buffer_count);
    put_texts(out, "steps", table->steps, table->step_count);
    tsw_bytes_puts(out, ",\n\"pieces\":[");
    for (uint32_t i = 0; i < scene->box_count; i++) {
        const tsw_scene_box *box = &scene->boxes[i];
        tsw_put_count(out, i ? "," : "", box->buffer);
        tsw_put_count(out, ",", box->lower);
        tsw_put_count(out, ",", box->upper);
        tsw_put_count(out, ",", box->address);
        tsw_put_count(out, ",", box->bytes);
        tsw_put_count(out, ",", box->colour);
    }
    tsw_bytes_puts(out, "],\n\"curve\":[");
    for (size_t i = 0; i < scene->curve.count; i++) {
        tsw_put_count(out, i ? "," : "", scene->curve.items[i].step);
        tsw_put_count(out, ",", scene->curve.items[i].bytes);
    }
    tsw_bytes_puts(out, "]}");
}

tsw_status tsw_report_html(const tsw_table *tables, uint32_t count, tsw_bytes *out,
                           tsw_error *error) {
    uint64_t top;
    TSW_TRY(tsw_scene_top(tables, count, &top, error));
    tsw_bytes_printf(out,
                     "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                     "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                     "<title>Memory plan</title>\n<style>\n%s</style>\n%s"
                     "<script id=\"data\" type=\"application/json\">\n",
                     page_css, page_html);
    tsw_put_count(out, "{\"top\":", top);
    for (int i = 0; i < TSW_COLOURS; i++)
        tsw_put_json_text(out, i ? "," : ",\"colours\":[", tsw_scene_colours[i]);
    for (uint32_t i = 0; i < count; i++) {
        tsw_scene scene;
        tsw_status status = tsw_scene_build(&scene, &tables[i], &out->allocator, error);
        tsw_bytes_puts(out, i ? ",\n" : "],\"plans\":[\n");
        if (status == TSW_OK) put_plan(out, &scene);
        tsw_scene_release(&scene);
        TSW_TRY(status);
    }
    tsw_bytes_printf(out, "]}\n</script>\n<script>\n\"use strict\";\n%s\n%s</script>\n</html>\n",
                     chart_js, page_js);
    return tsw_bytes_status(out, error);
}
