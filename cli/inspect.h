// `tenstow inspect`, one function for each kind of file. Each returns the exit status.
#ifndef TENSTOW_CLI_INSPECT_H
#define TENSTOW_CLI_INSPECT_H

#include "cli.h"
#include "tenstow/file.h"

// Prints the tensors as a table, or as the object {"tensors": [...]} with the keys of `more` added.
// It frees `more`, which may be NULL. For people, a caller adds its own rows with cli_row.
int cli_list_specs(const tsw_spec *specs, size_t count, bool json, json_t *more);
// The same for a registry, with its symbols and state pairs.
int cli_list_registry(const tsw_registry *registry, bool json, json_t *more);

int cli_inspect_onnx(const char *path, const tsw_file *file, bool json);
int cli_inspect_tflite(const char *path, const tsw_file *file, bool json);
int cli_inspect_problem(const char *path, const tsw_file *file, bool json);
int cli_inspect_specs(const char *path, const tsw_file *file, bool json);
int cli_inspect_log(const char *path, const tsw_file *file, bool json, const char *export_dir);

#endif
