// Pages of address space: the one place that maps them and advises on them.
#ifndef TENSTOW_SYSTEM_PAGES_H
#define TENSTOW_SYSTEM_PAGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TSW_HUGE_PAGE_BYTES = 2 << 20 };

size_t tsw_page_bytes(void);

// The calls that return an address return NULL on failure, and set errno. `start` and file offsets
// are multiples of the page size.

// Zeros, which cost nothing until they are written. With `at`, they replace what is there.
void *tsw_pages_commit(void *at, size_t bytes);
// Addresses that cannot be read and count against no limit, starting at a huge page.
void *tsw_pages_reserve(size_t bytes);
// Lengthens committed pages without copying them, and may move them. A failure changes nothing.
void *tsw_pages_grow(void *start, size_t old_bytes, size_t bytes);
// Part of a file. With `at`, it replaces what is there. Writes to it never reach the file.
void *tsw_pages_map(void *at, size_t bytes, int descriptor, uint64_t offset, bool writable);
// Zeros that can appear at several addresses. They last until the last of those is released.
void *tsw_pages_commit_shareable(size_t bytes);
// Makes `at` another address of such pages, with their protection. A failure may leave a hole
// there.
bool tsw_pages_alias(void *at, void *start, size_t bytes);
bool tsw_pages_protect(void *start, size_t bytes); // Makes them read-only.
void tsw_pages_release(void *start, size_t bytes);

// Lets the system have the pages. Next time they read as zeros, or as their file. Shareable pages
// keep their contents.
void tsw_pages_discard(const void *start, size_t bytes);

typedef enum tsw_page_use {
    TSW_PAGES_DENSE,     // All will be touched, so huge pages save time.
    TSW_PAGES_SPARSE,    // A huge page would make unused bytes resident.
    TSW_PAGES_SCATTERED, // Of a file: reading ahead is wasted.
} tsw_page_use;

void tsw_pages_advise(const void *start, size_t bytes, tsw_page_use use);

typedef struct tsw_page_counts {
    uint64_t resident_bytes;
    uint64_t private_bytes; // Those in memory or in swap that belong to no file.
} tsw_page_counts;

// False if the system will not say.
bool tsw_pages_count(const void *start, size_t bytes, tsw_page_counts *out_counts);

// Has malloc give its free pages back to the system.
void tsw_pages_trim_malloc(void);

#endif
