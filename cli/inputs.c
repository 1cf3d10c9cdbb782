#include "inputs.h"

#include <stdlib.h>
#include <string.h>

#include "tenstow/npy.h"

cli_input_file *cli_parse_files(cli_list pairs) {
    cli_input_file *files = cli_allocate(pairs.count, sizeof *files);
    for (size_t i = 0; i < pairs.count; i++)
        files[i].name = cli_split("--input", pairs.items[i], &files[i].path);
    return files;
}

tsw_extent *cli_parse_extents(cli_list pairs) {
    tsw_extent *extents = cli_allocate(pairs.count, sizeof *extents);
    for (size_t i = 0; i < pairs.count; i++) {
        const char *text;
        char subject[256];
        extents[i].name = cli_split("--dim", pairs.items[i], &text);
        (void)snprintf(subject, sizeof subject, "--dim %s", extents[i].name);
        extents[i].value = cli_whole(subject, text);
    }
    return extents;
}

void cli_inputs_parse(cli_inputs *inputs) {
    inputs->files = cli_parse_files(inputs->file_pairs);
    for (size_t i = 0; i < inputs->file_pairs.count; i++)
        for (size_t j = 0; j < i; j++)
            if (strcmp(inputs->files[i].name, inputs->files[j].name) == 0)
                exit(cli_fail("--input %s is given twice", inputs->files[i].name));
    inputs->extents = cli_parse_extents(inputs->dim_pairs);
}

static tsw_status blame(const cli_input_file *input, tsw_status status, tsw_error *error) {
    return status ? tsw_error_prefix(error, status, "%s, for \"%s\"", input->path, input->name)
                  : TSW_OK;
}

tsw_status cli_file_read(cli_input_file *input, const tsw_registry *registry, tsw_error *error) {
    uint32_t id = registry ? tsw_registry_find(registry, input->name) : TSW_NO_ID;
    tsw_dtype dtype = id == TSW_NO_ID ? TSW_DTYPE_NONE : tsw_registry_spec(registry, id).dtype;
    tsw_status status = tsw_file_open(&input->file, input->path, NULL, error);
    if (status) return status;
    status = tsw_npy_read(input->file.data, input->file.size, dtype, NULL, &input->tensor, error);
    input->tensor.name = input->name;
    return blame(input, status, error);
}

static tsw_status set_input(tsw_runner *runner, cli_input_file *input, tsw_error *error) {
    // A wrong name is told before a wrong file.
    tsw_status status = tsw_runner_set_input(runner, input->name, NULL, error);
    if (!status) status = cli_file_read(input, tsw_runner_registry(runner), error);
    if (status) return status;
    return blame(input, tsw_runner_set_input(runner, input->name, &input->tensor, error), error);
}

int cli_inputs_set(cli_inputs *inputs, tsw_runner *runner, const char *path) {
    tsw_error error;
    for (size_t i = 0; i < inputs->file_pairs.count; i++)
        if (set_input(runner, &inputs->files[i], &error)) return cli_fail("%s", error.message);
    if (!tsw_runner_fill_inputs(runner, inputs->extents, inputs->dim_pairs.count, inputs->seed,
                                &error))
        return CLI_DONE;
    bool lacks_extent = error.status == TSW_ERR_NOT_FOUND;
    return cli_fail("%s: %s%s", path, error.message,
                    lacks_extent ? "; add --dim NAME=N for each" : "");
}

void cli_files_release(cli_input_file *files, size_t count) {
    for (size_t i = 0; i < count; i++) {
        tsw_tensor_release(&files[i].tensor);
        tsw_file_close(&files[i].file);
    }
}
