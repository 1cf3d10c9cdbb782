#include "weights/load.h"

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/bytes.h"
#include "base/error.h"
#include "rewrite/passes.h"
#include "system/clock.h"
#include "system/disk.h"
#include "system/pages.h"
#include "system/system.h"
#include "weights/outline.h"
#include "weights/prepare.h"
#include "weights/program.h"

enum { MAX_THREADS = 1024 };

typedef struct loading {
    tsw_loaded *loaded;
    tsw_model_source *source;
    tsw_load_options options;
    tsw_digest outline, content, key;
    tsw_cache cache;
    bool weights_are_whole;
} loading;

// Takes the outline, and then rewrites the source's graph as the options ask.
static tsw_status study_source(loading *s, tsw_digest *out_outline, tsw_error *error) {
    tsw_model_source *source = s->source;
    tsw_bytes *outline = &s->loaded->own_outline;
    TSW_TRY(tsw_source_find_weights(source, error));
    TSW_TRY(tsw_source_outline(source, outline, error));
    *out_outline = tsw_digest_of(outline->data, outline->size);
    bool changed = false;
    if (s->options.last_row_of)
        TSW_TRY(
            tsw_rewrite_last_logits(&source->onnx->ir, s->options.last_row_of, &changed, error));
    if (!changed) s->options.last_row_of = NULL; // So that one entry serves either way.
    return TSW_OK;
}

// Loading an entry sets the process's peak and needs none of the source, unless it fails.
static void forget_source(loading *s) {
    tsw_source_forget(s->source);
    tsw_bytes_release(&s->loaded->own_outline);
}

static tsw_status recall_source(loading *s, tsw_error *error) {
    if (s->source->onnx) return TSW_OK;
    tsw_digest outline;
    tsw_status status = tsw_source_reread(s->source, error);
    if (status == TSW_OK) status = study_source(s, &outline, error);
    if (status == TSW_OK && !tsw_digest_equal(outline, s->outline))
        status = tsw_source_fail_changed(error);
    if (status != TSW_OK) forget_source(s);
    return status;
}

// The outline has all of the model that was read apart from its digest, so an entry is right for
// its key even if the file changed between the two.
static tsw_status find_key(loading *s, tsw_error *error) {
    const tsw_load_options *options = &s->options;
    TSW_TRY(tsw_source_digest(s->source, &s->content, error));
    tsw_hasher *hasher = tsw_hasher_create();
    if (!hasher) return tsw_no_memory(error);
    tsw_processor processor = tsw_processor_features();
    const uint64_t numbers[] = {s->content.low,  s->content.high,  s->outline.low,
                                s->outline.high, tsw_page_bytes(), tsw_prepare_threads(options)};
    tsw_hasher_add_text(hasher, TSW_ENTRY_FORMAT " " TSW_VERSION);
    tsw_hasher_add_text(hasher, options->loader->identity);
    tsw_hasher_add_text(hasher, options->last_row_of);
    tsw_hasher_add(hasher, &processor, sizeof processor);
    tsw_hasher_add(hasher, numbers, sizeof numbers);
    for (const char *const *setting = options->settings; setting && *setting; setting++)
        tsw_hasher_add_text(hasher, *setting);
    s->key = tsw_hasher_finish(hasher);
    return TSW_OK;
}

static void check_weights(void *argument) {
    loading *s = argument;
    s->weights_are_whole = tsw_entry_weights_are_whole(&s->loaded->entry);
}

// TSW_ERR_NOT_FOUND if there is no entry, and TSW_ERR_FORMAT for a damaged one.
static tsw_status use_entry(loading *s, tsw_error *error) {
    tsw_loaded *loaded = s->loaded;
    tsw_entry *entry = &loaded->entry;
    tsw_entry_init(entry, tsw_cache_open_entry(&s->cache), &loaded->allocator);
    if (entry->descriptor < 0) return TSW_FAIL(error, TSW_ERR_NOT_FOUND, "it has no entry");
    TSW_TRY(tsw_entry_read(entry, s->key, error));
    forget_source(s);
    // The engine only packs the weights as it loads, so they can be checked meanwhile.
    tsw_task task;
    bool started = tsw_task_start(&task, check_weights, s);
    tsw_status status = tsw_program_from_entry(loaded, false, &s->options, error);
    if (!started) check_weights(s);
    while (started && tsw_task_wait(&task, 1) == TSW_TASK_RUNNING) continue;
    bool all_found = !tsw_packed_bytes(&loaded->packed, TSW_BLOCK_PRIVATE);
    if (s->weights_are_whole &&
        (status != TSW_OK || all_found || tsw_entry_blocks_are_whole(entry)))
        return status;
    return TSW_FAIL(error, TSW_ERR_FORMAT, "its entry in the cache is damaged");
}

static tsw_status make_entry(loading *s, tsw_error *error) {
    tsw_loaded *loaded = s->loaded;
    tsw_entry *entry = &loaded->entry;
    TSW_TRY(recall_source(s, error));
    TSW_TRY(
        tsw_cache_make_room(&s->cache, tsw_onnx_get_info(s->source->onnx)->weight_bytes, error));
    int descriptor =
        openat(s->cache.workshop, TSW_ENTRY_FILE, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    if (descriptor < 0) return tsw_system_fail(s->cache.folder.data, error);
    tsw_entry_init(entry, descriptor, &loaded->allocator);
    TSW_TRY(tsw_prepare(s->source, s->content, &loaded->own_outline, &s->options, &s->cache, entry,
                        error));
    forget_source(s);
    TSW_TRY(tsw_program_from_entry(loaded, true, &s->options, error));
    TSW_TRY(tsw_entry_seal(entry, s->key, error));
    TSW_TRY(tsw_report_progress(&s->options, "storing the entry", 1, error));
    TSW_TRY(tsw_cache_publish(&s->cache, error));
    loaded->prepared = true;
    return TSW_OK;
}

static tsw_status wait_for_workshop(loading *s, tsw_error *error) {
    const double patience_seconds = 600;
    double start = tsw_clock_seconds(CLOCK_MONOTONIC);
    for (;;) {
        tsw_status status = tsw_cache_enter_workshop(&s->cache, error);
        if (status != TSW_ERR_BUSY || tsw_clock_seconds(CLOCK_MONOTONIC) - start > patience_seconds)
            return status;
        TSW_TRY(tsw_report_progress(&s->options, "waiting for another process to prepare it", 0,
                                    error));
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    }
}

static bool needs_making(tsw_status status) {
    return status == TSW_ERR_NOT_FOUND || status == TSW_ERR_FORMAT;
}

static tsw_status find_or_make_entry(loading *s, tsw_error *error) {
    TSW_TRY(find_key(s, error));
    TSW_TRY(tsw_cache_init(&s->cache, s->options.cache, s->key, &s->loaded->allocator, error));
    tsw_status status = use_entry(s, error);
    if (!needs_making(status)) return status;
    struct stat found = {0}, now;
    if (s->loaded->entry.descriptor >= 0) (void)fstat(s->loaded->entry.descriptor, &found);
    tsw_program_drop(s->loaded);
    TSW_TRY(wait_for_workshop(s, error));
    if (!stat(s->cache.entry_path.data, &now) && now.st_ino != found.st_ino) {
        // Another has made it meanwhile. Those who wait behind us can load it as we do.
        tsw_cache_leave_workshop(&s->cache);
        status = use_entry(s, error);
        if (!needs_making(status)) return status;
        tsw_program_drop(s->loaded);
        TSW_TRY(wait_for_workshop(s, error));
    }
    return make_entry(s, error);
}

static tsw_status share(loading *s, tsw_error *error) {
    tsw_loaded *loaded = s->loaded;
    tsw_disk_space space;
    TSW_TRY(find_or_make_entry(s, error));
    tsw_bytes_puts(&loaded->entry_path, s->cache.entry_path.data);
    if (tsw_disk_get_space(loaded->entry.descriptor, &space) && space.is_memory) {
        tsw_bytes_puts(&loaded->why_private, "the cache is on a file system in memory");
        loaded->private_bytes += loaded->shared_bytes;
        loaded->shared_bytes = 0;
    } else if (tsw_packed_bytes(&loaded->packed, TSW_BLOCK_PRIVATE)) {
        tsw_bytes_puts(&loaded->why_private, "the engine packed some otherwise than last time");
    } else if (loaded->private_bytes >= TSW_WORTH_SHARING_BYTES) {
        tsw_bytes_puts(&loaded->why_private, "the engine takes some only as part of the graph");
    }
    uint64_t budget = s->options.budget_bytes;
    if (budget && loaded->private_bytes > budget && loaded->why_private.data)
        return TSW_FAIL(error, TSW_ERR_NO_FIT, "%s of weights cannot leave the memory, since %s",
                        tsw_size_label(loaded->private_bytes).text, loaded->why_private.data);
    // Open, it can be loaded again whatever becomes of the cache.
    tsw_entry_forget_runs(&loaded->entry);
    if (!s->options.may_tile || !tsw_disk_can_spare(loaded->entry.descriptor))
        tsw_entry_close(&loaded->entry);
    loaded->outline = tsw_entry_outline(&loaded->entry);
    loaded->outline_bytes = (size_t)loaded->entry.header.outline_bytes;
    return TSW_OK;
}

// Why the cache is not even tried, or NULL.
static const char *objection(const tsw_model_source *source, const tsw_load_options *options) {
    if (options->copy_weights) return "copy_weights was asked for";
    if (source->descriptor < 0) return "the model is not in a regular file";
    if (!options->loader->ops->optimize) return "the engine cannot prepare models";
    return NULL;
}

static bool is_worth_sharing(const tsw_model_source *source) {
    for (size_t i = 0; i < source->weights.count; i++) {
        onnx_constant constant; // See tsw_program_from_source.
        if (tsw_onnx_get_constant(source->onnx, source->weights.items[i].id, &constant) &&
            constant.freedom == ONNX_AS_IT_IS)
            return true;
    }
    return tsw_onnx_get_info(source->onnx)->weight_bytes >= TSW_WORTH_SHARING_BYTES;
}

static tsw_status start_engine(tsw_loaded *loaded, tsw_load_options *options, tsw_error *error) {
    if (options->threads > MAX_THREADS)
        return TSW_FAIL(error, TSW_ERR_LIMIT, "%" PRIu32 " threads are more than the limit of %d",
                        options->threads, MAX_THREADS);
    if (!options->loader) {
        TSW_TRY(options->create_loader(options->library, &loaded->allocator, &loaded->own_loader,
                                       error));
        options->loader = loaded->own_loader;
    }
    uint32_t alignment = (loaded->loader = options->loader)->alignment;
    if (alignment > 4096 || alignment & (alignment - 1))
        return TSW_FAIL(error, TSW_ERR_ARGUMENT,
                        "the loader's alignment is not a power of two up to 4096");
    loaded->pool = tsw_pool_create(&loaded->allocator, alignment);
    return loaded->pool ? TSW_OK : tsw_no_memory(error);
}

static tsw_status load(loading *s, tsw_error *error) {
    tsw_loaded *loaded = s->loaded;
    const tsw_load_options *options = &s->options;
    TSW_TRY(study_source(s, &s->outline, error));
    TSW_TRY(start_engine(loaded, &s->options, error));

    uint64_t weight_bytes = tsw_onnx_get_info(s->source->onnx)->weight_bytes;
    bool needs_paging = options->budget_bytes && weight_bytes > options->budget_bytes;
    bool is_worth_it = needs_paging || is_worth_sharing(s->source);
    const char *against = is_worth_it ? objection(s->source, options) : "they are less than 1 MiB";
    tsw_error cause;
    tsw_status status =
        against ? TSW_FAIL(&cause, TSW_ERR_UNSUPPORTED, "%s", against) : share(s, &cause);
    tsw_cache_release(&s->cache);
    if (status == TSW_OK) return TSW_OK;
    if (status == TSW_ERR_CANCELLED || status == TSW_ERR_NO_FIT ||
        (options->must_share && is_worth_it))
        return TSW_FAIL(error, status, "%s", cause.message);
    if (needs_paging)
        return TSW_FAIL(error, status, "a weight budget needs the cache: %s", cause.message);

    tsw_program_drop(loaded);
    tsw_bytes_puts(&loaded->why_private, cause.message);
    TSW_TRY(recall_source(s, error));
    loaded->outline = loaded->own_outline.data;
    loaded->outline_bytes = loaded->own_outline.size;
    return tsw_program_from_source(loaded, s->source, options, error);
}

tsw_status tsw_loaded_create(tsw_model_source *source, const tsw_load_options *options,
                             tsw_loaded **out_loaded, tsw_error *error) {
    tsw_loaded *loaded = TSW_NEW(options->allocator, tsw_loaded, 1);
    if (!loaded) return tsw_no_memory(error);
    loaded->allocator = tsw_allocator_keep(options->allocator);
    loaded->own_outline.allocator = loaded->entry_path.allocator = loaded->why_private.allocator =
        loaded->allocator;
    tsw_entry_init(&loaded->entry, -1, &loaded->allocator);
    tsw_status status = load(&(loading){loaded, source, *options, .cache.workshop = -1}, error);
    tsw_source_forget(source);
    if (status == TSW_OK) status = tsw_bytes_status(&loaded->entry_path, error);
    if (status == TSW_OK) status = tsw_bytes_status(&loaded->why_private, error);
    if (status != TSW_OK) {
        tsw_loaded_destroy(loaded);
        return status;
    }
    // An engine frees far more as it loads than it keeps.
    if (loaded->private_bytes + loaded->shared_bytes >= TSW_WORTH_SHARING_BYTES)
        tsw_pages_trim_malloc();
    *out_loaded = loaded;
    return TSW_OK;
}

// The entry is read again only for its packed blocks, of which no byte is believed.
static tsw_status reopen_entry(tsw_entry *entry, const tsw_loaded *first, tsw_error *error) {
    tsw_cache cache = {.entry_path = first->entry_path};
    entry->descriptor = first->entry.descriptor >= 0
                            ? fcntl(first->entry.descriptor, F_DUPFD_CLOEXEC, 0)
                            : tsw_cache_open_entry(&cache);
    tsw_status status = tsw_entry_read(entry, first->entry.header.key, error);
    if (entry->data) tsw_pages_release((void *)entry->data, (size_t)entry->header.packed_offset);
    entry->data = first->entry.data;
    TSW_TRY(status);
    if (entry->header.notes_offset != first->entry.header.notes_offset ||
        entry->header.packed_offset != first->entry.header.packed_offset)
        return TSW_FAIL(error, TSW_ERR_FORMAT, "its entry in the cache has been replaced");
    return TSW_OK;
}

static tsw_status load_beside(tsw_loaded *loaded, const tsw_load_options *options,
                              tsw_error *error) {
    tsw_entry *entry = &loaded->entry;
    tsw_status status = reopen_entry(entry, loaded->first, error);
    if (status != TSW_OK && options->must_share) return status;
    if (status != TSW_OK) tsw_entry_close(entry);
    entry->header = loaded->first->entry.header;
    TSW_TRY(tsw_program_from_entry(loaded, false, options, error));
    tsw_entry_close(entry);
    if (options->must_share &&
        tsw_packed_bytes(&loaded->packed, TSW_BLOCK_PRIVATE) > TSW_WORTH_SHARING_BYTES)
        return TSW_FAIL(error, TSW_ERR_MISMATCH, "the engine packed the weights otherwise");
    return TSW_OK;
}

tsw_status tsw_loaded_create_beside(const tsw_loaded *first, const tsw_load_options *options,
                                    tsw_loaded **out_loaded, tsw_error *error) {
    tsw_loaded *loaded = TSW_NEW(&first->allocator, tsw_loaded, 1);
    if (!loaded) return tsw_no_memory(error);
    *loaded = (tsw_loaded){.loader = first->loader, .allocator = first->allocator, .first = first};
    tsw_entry_init(&loaded->entry, -1, &loaded->allocator);
    loaded->pool = tsw_pool_create(&loaded->allocator, first->loader->alignment);
    tsw_status status = !loaded->pool       ? tsw_no_memory(error)
                        : first->entry.data ? load_beside(loaded, options, error)
                                            : tsw_program_from_graph(loaded, options, error);
    if (status == TSW_OK)
        *out_loaded = loaded;
    else
        tsw_loaded_destroy(loaded);
    return status;
}

tsw_status tsw_loaded_optimize_small(const tsw_loaded *loaded, const char *const *settings,
                                     tsw_bytes *out_graph, tsw_error *error) {
    tsw_disk_nameless file;
    if (!tsw_disk_open_nameless(&file)) return tsw_system_fail("a file in memory", error);
    tsw_optimize_request request = {.model = loaded->small_model.data,
                                    .model_bytes = loaded->small_model.size,
                                    .folder = file.folder,
                                    .name = file.name,
                                    .settings = settings};
    struct stat about;
    tsw_status status = loaded->loader->ops->optimize(loaded->loader, &request, error);
    if (!status && fstat(file.descriptor, &about))
        status = tsw_system_fail("a file in memory", error);
    char *room = status ? NULL : tsw_bytes_extend(out_graph, (size_t)about.st_size);
    if (room && !tsw_disk_read(file.descriptor, 0, room, (size_t)about.st_size))
        status = tsw_system_fail("a file in memory", error);
    close(file.descriptor);
    return status ? status : tsw_bytes_status(out_graph, error);
}

void tsw_loaded_destroy(tsw_loaded *loaded) {
    if (!loaded) return;
    tsw_program_drop(loaded);
    tsw_pool_close(loaded->pool);
    if (loaded->own_loader) loaded->own_loader->ops->destroy(loaded->own_loader);
    tsw_bytes_release(&loaded->own_outline);
    tsw_bytes_release(&loaded->entry_path);
    tsw_bytes_release(&loaded->why_private);
    tsw_free(&loaded->allocator, loaded);
}

void tsw_loaded_discard_tables(const tsw_loaded *loaded) {
    if (!loaded->pager.steps.count) tsw_tables_discard(&loaded->tables);
}

tsw_weight_stats tsw_loaded_stats(const tsw_loaded *loaded) {
    tsw_weight_stats stats = {.private_bytes = loaded->private_bytes,
                              .shared_bytes = loaded->shared_bytes,
                              .resident_bytes = loaded->private_bytes,
                              .entry = loaded->entry_path.data,
                              .why_private = loaded->why_private.data,
                              .prepared = loaded->prepared};
    tsw_page_counts weights, blocks;
    if (loaded->shared_bytes &&
        tsw_pages_count(loaded->entry.data, (size_t)loaded->entry.header.notes_offset, &weights) &&
        tsw_pages_count(loaded->packed.start, loaded->packed.used, &blocks))
        stats.resident_bytes += weights.resident_bytes + blocks.resident_bytes -
                                TSW_MIN(blocks.private_bytes, blocks.resident_bytes);
    return stats;
}
