#include "inputs.h"

#include <stdlib.h>
#include <string.h>

#include "tenstow/format.h"
#include "tenstow/npy.h"

void cli_inputs_parse(cli_inputs *inputs) {
    cli_input_file *files = inputs->files = calloc(inputs->file_pairs.count + 1, sizeof *files);
    tsw_extent *extents = inputs->extents = calloc(inputs->dim_pairs.count + 1, sizeof *extents);
    if (!files || !extents) exit(cli_fail("out of memory"));
    for (size_t i = 0; i < inputs->file_pairs.count; i++) {
        files[i].name = cli_split("--input", inputs->file_pairs.items[i], &files[i].path);
        for (size_t j = 0; j < i; j++)
            if (strcmp(files[i].name, files[j].name) == 0)
                exit(cli_fail("--input %s is given twice", files[i].name));
    }
    for (size_t i = 0; i < inputs->dim_pairs.count; i++) {
        const char *text;
        extents[i].name = cli_split("--dim", inputs->dim_pairs.items[i], &text);
        extents[i].value = cli_extent(extents[i].name, text);
    }
}

static tsw_status read_input(tsw_runner *runner, cli_input_file *input, tsw_error *error) {
    const tsw_registry *registry = tsw_runner_registry(runner);
    uint32_t id = tsw_registry_find(registry, input->name);
    tsw_dtype dtype = id == TSW_NO_ID ? TSW_DTYPE_NONE : tsw_registry_spec(registry, id).dtype;
    tsw_status status = tsw_runner_set_input(runner, input->name, NULL, error);
    if (!status) status = tsw_file_open(&input->file, input->path, NULL, error);
    if (status) return status;
    status = tsw_format_expect(input->file.data, input->file.size, TSW_FORMAT_NPY, error);
    if (!status)
        status =
            tsw_npy_read(input->file.data, input->file.size, dtype, NULL, &input->tensor, error);
    if (!status) status = tsw_runner_set_input(runner, input->name, &input->tensor, error);
    return status ? tsw_error_prefix(error, status, "%s, for \"%s\"", input->path, input->name)
                  : TSW_OK;
}

int cli_inputs_set(cli_inputs *inputs, tsw_runner *runner, const char *path) {
    tsw_error error;
    for (size_t i = 0; i < inputs->file_pairs.count; i++)
        if (read_input(runner, &inputs->files[i], &error)) return cli_fail("%s", error.message);
    if (!tsw_runner_fill_inputs(runner, inputs->extents, inputs->dim_pairs.count, inputs->seed,
                                &error))
        return CLI_DONE;
    bool lacks_extent = strstr(error.message, "no extent was given");
    return cli_fail("%s: %s%s", path, error.message,
                    lacks_extent ? "; add --dim NAME=N for each" : "");
}

void cli_inputs_release(cli_inputs *inputs) {
    for (size_t i = 0; i < inputs->file_pairs.count; i++) {
        tsw_tensor_release(&inputs->files[i].tensor);
        tsw_file_close(&inputs->files[i].file);
    }
    free(inputs->files);
    free(inputs->extents);
}
