#include "system/pages.h"

#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arith.h"

size_t tsw_page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }

static void *map(void *at, size_t bytes, int access, int flags, int descriptor, uint64_t offset) {
    void *start = mmap(at, bytes, access, flags | MAP_PRIVATE | (at ? MAP_FIXED : 0), descriptor,
                       (off_t)offset);
    return start == MAP_FAILED ? NULL : start;
}

void *tsw_pages_commit(void *at, size_t bytes) {
    return map(at, bytes, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1, 0);
}

void *tsw_pages_reserve(size_t bytes) {
    bytes = (size_t)tsw_round_up(bytes, tsw_page_bytes());
    char *start = map(NULL, bytes + TSW_HUGE_PAGE_BYTES, PROT_NONE, MAP_ANONYMOUS, -1, 0);
    if (!start) return NULL;
    size_t lead = -(uintptr_t)start % TSW_HUGE_PAGE_BYTES;
    tsw_pages_release(start, lead);
    tsw_pages_release(start + lead + bytes, TSW_HUGE_PAGE_BYTES - lead);
    return start + lead;
}

void *tsw_pages_grow(void *start, size_t old_bytes, size_t bytes) {
#ifdef __SANITIZE_THREAD__
    // It does not see mremap, and would take an address's next user to race with its last.
    void *grown = tsw_pages_commit(NULL, bytes);
    if (!grown) return NULL;
    memcpy(grown, start, old_bytes);
    tsw_pages_release(start, old_bytes);
    return grown;
#else
    void *grown = mremap(start, old_bytes, bytes, MREMAP_MAYMOVE);
    return grown == MAP_FAILED ? NULL : grown;
#endif
}

void *tsw_pages_map(void *at, size_t bytes, int descriptor, uint64_t offset, bool writable) {
    return map(at, bytes, PROT_READ | (writable ? PROT_WRITE : 0), 0, descriptor, offset);
}

void *tsw_pages_commit_shareable(size_t bytes) {
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

// With an old size of zero, mremap maps the same pages again. That needs no open file.
bool tsw_pages_alias(void *at, void *start, size_t bytes) {
    return mremap(start, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, at) == at;
}

bool tsw_pages_protect(void *start, size_t bytes) { return !mprotect(start, bytes, PROT_READ); }

void tsw_pages_release(void *start, size_t bytes) {
    if (bytes) munmap(start, bytes);
}

void tsw_pages_discard(const void *start, size_t bytes) {
    if (bytes) madvise((void *)start, bytes, MADV_DONTNEED);
}

void tsw_pages_advise(const void *start, size_t bytes, tsw_page_use use) {
    static const int advice[] = {[TSW_PAGES_DENSE] = MADV_HUGEPAGE,
                                 [TSW_PAGES_SPARSE] = MADV_NOHUGEPAGE,
                                 [TSW_PAGES_SCATTERED] = MADV_RANDOM};
    if (bytes) madvise((void *)start, bytes, advice[use]);
}

// The file has a word for each page, as Linux's Documentation/admin-guide/mm/pagemap.rst says.
bool tsw_pages_count(const void *start, size_t bytes, tsw_page_counts *out_counts) {
    enum { OF_A_FILE = 61, SWAPPED = 62, PRESENT = 63 };
    *out_counts = (tsw_page_counts){0};
    int descriptor = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return false;
    size_t page = tsw_page_bytes();
    uint64_t at = (uintptr_t)start / page, end = at + (bytes + page - 1) / page, words[512];
    while (at < end) {
        size_t wanted = (size_t)TSW_MIN(end - at, TSW_LENGTH(words)) * sizeof *words;
        if (pread(descriptor, words, wanted, (off_t)(at * sizeof *words)) != (ssize_t)wanted) break;
        for (size_t i = 0; i < wanted / sizeof *words; i++, at++) {
            bool present = words[i] >> PRESENT & 1, swapped = words[i] >> SWAPPED & 1;
            if (present) out_counts->resident_bytes += page;
            if ((present || swapped) && !(words[i] >> OF_A_FILE & 1))
                out_counts->private_bytes += page;
        }
    }
    close(descriptor);
    return at == end;
}

void tsw_pages_trim_malloc(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
