#include "inspect.h"

#include "tenstow/format.h"
#include "tenstow/npy.h"
#include "tenstow/registry_json.h"
#include "tenstow/table.h"

static int inspect_registry(const char *path, const tsw_file *file, bool json) {
    tsw_registry *registry;
    tsw_error error;
    if (tsw_registry_from_json(file->data, file->size, NULL, &registry, &error))
        return cli_fail("%s: %s", path, error.message);
    int status = cli_list_registry(registry, json, NULL);
    tsw_registry_destroy(registry);
    return status;
}

static int inspect_array(const char *path, const tsw_file *file, bool json) {
    tsw_tensor tensor;
    tsw_error error;
    if (tsw_npy_read(file->data, file->size, TSW_DTYPE_NONE, NULL, &tensor, &error))
        return cli_fail("%s: %s", path, error.message);
    tsw_spec spec = tsw_spec_make(path, tensor.dtype, tensor.shape);
    tsw_tensor_release(&tensor);
    return cli_list_specs(&spec, 1, json, NULL);
}

static int inspect(const char *path, const tsw_file *file, bool json, const char *export_dir) {
    tsw_format format;
    tsw_error error;
    if (tsw_format_detect(file->data, file->size, &format, &error))
        return cli_fail("%s: %s", path, error.message);
    if (export_dir && format != TSW_FORMAT_LOG)
        return cli_fail("%s: --export is for LLVM training logs", path);
    switch (format) {
    case TSW_FORMAT_ONNX: return cli_inspect_onnx(path, file, json);
    case TSW_FORMAT_TFLITE: return cli_inspect_tflite(path, file, json);
    case TSW_FORMAT_LOG: return cli_inspect_log(path, file, json, export_dir);
    case TSW_FORMAT_CSV: return cli_inspect_problem(path, file, json);
    case TSW_FORMAT_JSON:
        if (tsw_table_is_json(file->data, file->size)) return cli_inspect_problem(path, file, json);
        if (tsw_registry_is_json(file->data, file->size)) return inspect_registry(path, file, json);
        return cli_inspect_specs(path, file, json);
    default: return inspect_array(path, file, json);
    }
}

int cli_inspect(int argc, char **argv) {
    const char *export_dir = NULL;
    const cli_option options[] = {
        {"export", CLI_TEXT, &export_dir, "DIR", "Write each feature of a log as DIR/NAME.npy"},
        {0},
    };
    const cli_usage usage = {
        "inspect", "FILE",
        "List the tensors of an ONNX, TFLite or Circle model, a registry, a list of LLVM specs,\n"
        "a training log or a NumPy array, or the buffers of a planning problem.",
        "tenstow inspect model.onnx", options};
    cli_arguments arguments = cli_parse(&usage, argc, argv);
    tsw_file file;
    tsw_error error;
    if (tsw_file_open(&file, arguments.file, NULL, &error)) return cli_report(&error);
    int status = inspect(arguments.file, &file, arguments.json, export_dir);
    tsw_file_close(&file);
    return status;
}
