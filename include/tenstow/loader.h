// How a model reaches an engine. A loader turns an ONNX model into a program, and a program makes
// an engine for each run that may be in progress at once. ONNX Runtime's is the default.
#ifndef TENSTOW_LOADER_H
#define TENSTOW_LOADER_H

#include "tenstow/engine.h"

// An operator that a model has only if its request has `on_step`. Its output is its input.
#define TSW_STEP_DOMAIN "tenstow"
#define TSW_STEP_TYPE "Step"
#define TSW_STEP_ATTRIBUTE "index"

TSW_BEGIN_DECLS

// Borrowed for the call, except where it says otherwise.
typedef struct tsw_load_request {
    const void *model; // In ONNX's format.
    size_t model_bytes;
    // The initializers that `model` has as external data. Find them here by name:
    // their location is only a placeholder.
    const tsw_tensor *weights;
    uint32_t weight_count;
    // The model came from the loader's `optimize`. Its weights then outlive the program, which
    // should read them in place. Otherwise it must copy what it keeps of them.
    bool optimized;

    uint32_t threads;               // Within an operator. Zero leaves it to the engine.
    const char *const *settings;    // "KEY=VALUE", ending in NULL. Refuse any that is not honoured.
    const tsw_allocator *allocator; // For the program's own records.

    // These two, and the allocator that each engine is given, last until their blocks are freed.
    // A block starts at a multiple of the loader's `alignment`, has that many readable bytes after
    // its end, and cannot be resized. Free it through the allocator that it came from.
    //
    // For the weights that the program packs: use it during `load`, on that thread. Its blocks may
    // be moved into a file between calls to it, and are read-only once `load` has returned.
    tsw_allocator weight_heap;
    tsw_allocator heap; // For any thread, at any time.

    // To be called by each step operator with its attribute, for as long as the program lasts.
    // `value` views its input for the call, or is NULL.
    void (*on_step)(void *context, int64_t index, const tsw_tensor *value);
    void *context;
    const struct tsw_mover *mover; // Private to the default loader. Any other is given NULL.
    bool only_watches;             // The steps should change nothing of what a run allocates.
    bool rests;                    // Its threads should stop waiting busily as soon as a run ends.
} tsw_load_request;

typedef struct tsw_optimize_request {
    const void *model; // In ONNX's format, with its external data in `folder`.
    size_t model_bytes;
    const char *folder;
    const char *name; // Of the file to write there, which may have external data there too.
    const char *const *settings;
    bool large;          // The weights may be too many for one file in ONNX's format.
    bool mostly_filters; // Most of them are convolutions', which an engine is likely to reorder.
} tsw_optimize_request;

typedef struct tsw_program tsw_program;

typedef struct tsw_program_ops {
    // From any thread. The engine has the model's inputs and outputs under their names, and must
    // have `use_allocator`, `output`, `reset` and `destroy`. Engines may run at the same time.
    tsw_status (*create_engine)(tsw_program *program, tsw_engine **out_engine, tsw_error *error);
    void (*destroy)(tsw_program *program); // After its engines.
    // Optional. Frees what only runs need. No engine of the program has run, and none will.
    void (*retire)(tsw_program *program);
} tsw_program_ops;

// A loaded model. Put this first in a struct of your own.
struct tsw_program {
    const tsw_program_ops *ops;
};

typedef struct tsw_loader tsw_loader;

typedef struct tsw_loader_ops {
    tsw_status (*load)(const tsw_loader *loader, const tsw_load_request *request,
                       tsw_program **out_program, tsw_error *error);
    // Optional. Writes a model that gives the same bits, and that `load` need not rewrite. Models
    // are kept in the cache only for a loader that has this.
    tsw_status (*optimize)(const tsw_loader *loader, const tsw_optimize_request *request,
                           tsw_error *error);
    void (*destroy)(tsw_loader *loader); // Optional. Called only for a loader that tenstow made.
} tsw_loader_ops;

// Put this first in a struct of your own. It outlives its programs.
struct tsw_loader {
    const tsw_loader_ops *ops;
    uint32_t alignment;   // A power of two up to 4096. Zero means 64.
    const char *identity; // With `optimize`: its version, and whatever else changes that result.
    // With more threads than heads to attend with, it divides a long row among them. That rounds
    // otherwise than a batch does, so a generator's sequences then take turns.
    bool divides_attention;
};

TSW_END_DECLS
#endif
