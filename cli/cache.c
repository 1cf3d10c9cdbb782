// tenstow cache: lists or clears the prepared models.
#include "tenstow/cache.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "cli.h"
#include "tenstow/units.h"

typedef struct cache_listing {
    json_t *entries; // NULL unless they are wanted as JSON.
    uint64_t count, bytes;
} cache_listing;

static void show_entry(void *context, const tsw_cache_entry *entry) {
    cache_listing *listing = context;
    listing->count++;
    listing->bytes += entry->bytes;
    if (listing->entries) {
        json_array_append_new(listing->entries,
                              json_pack("{so so sI sI}", "path", cli_json_text(entry->path),
                                        "model", cli_json_text(entry->model), "bytes",
                                        (json_int_t)entry->bytes, "last_used",
                                        (json_int_t)entry->last_used));
        return;
    }
    char used[32] = "";
    struct tm local;
    if (localtime_r(&(time_t){entry->last_used}, &local))
        (void)strftime(used, sizeof used, "%Y-%m-%d %H:%M", &local);
    printf("%10s  %s  ", tsw_size_label(entry->bytes).text, used);
    cli_print_text(stdout, *entry->model ? entry->model : "(damaged, or another user's)");
    printf("\n");
}

static int list(const char *folder, bool json) {
    tsw_error error;
    uint64_t limit;
    cache_listing listing = {.entries = json ? json_array() : NULL};
    if (tsw_cache_limit(&limit, &error) || tsw_cache_list(folder, show_entry, &listing, &error)) {
        json_decref(listing.entries);
        return cli_report(&error);
    }
    if (json)
        return cli_print_json(json_pack("{so sI sI so}", "folder", cli_json_text(folder), "bytes",
                                        (json_int_t)listing.bytes, "limit_bytes", (json_int_t)limit,
                                        "entries", listing.entries));
    if (listing.count) printf("\n");
    cli_row("folder", "%s", folder);
    cli_row("entries", "%s, in %s of at most %s", tsw_count_label(listing.count).text,
            tsw_size_label(listing.bytes).text, tsw_size_label(limit).text);
    return CLI_DONE;
}

static int clear(const char *folder, bool json) {
    tsw_error error;
    uint64_t bytes;
    if (tsw_cache_clear(folder, &bytes, &error)) return cli_report(&error);
    if (json) return cli_print_json(json_pack("{sI}", "removed_bytes", (json_int_t)bytes));
    cli_row_bytes("removed", bytes);
    return CLI_DONE;
}

int cli_cache(int argc, char **argv) {
    bool clears = false;
    const cli_option options[] = {
        {"clear", CLI_FLAG, &clears, NULL, "remove them all; models that are open keep working"},
        {0},
    };
    const cli_usage usage = {
        "cache", "[list|clear]",
        "Lists the prepared models, from the most recently used. They are in the folder\n"
        "$TENSTOW_CACHE, or else in tenstow in your cache folder.",
        "tenstow cache clear", options};
    cli_arguments arguments = cli_parse(&usage, argc, argv);
    const char *action = arguments.file ? arguments.file : clears ? "clear" : "list";
    if (strcmp(action, "clear") != 0 && (clears || strcmp(action, "list") != 0))
        return cli_fail("cache takes list or clear, not \"%s\"%s", action,
                        clears ? " with --clear" : "");
    tsw_bytes folder = {0};
    tsw_error error;
    int status = tsw_cache_folder(&folder, &error) ? cli_report(&error)
                 : strcmp(action, "clear") == 0    ? clear(folder.data, arguments.json)
                                                   : list(folder.data, arguments.json);
    tsw_bytes_release(&folder);
    return status;
}
