#include <stdio.h>
#include <tenstow/runner.h>

int main(int argc, char **argv) {
    float rows[2][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}}, *y = NULL;
    tsw_runner *runner = NULL;
    tsw_tensor x;
    tsw_error error;
    if (!tsw_runner_open(argc > 1 ? argv[1] : "model.onnx", NULL, &runner, &error) &&
        !tsw_tensor_wrap(&x, "x", TSW_F32, TSW_SHAPE(2, 4), rows, &error) &&
        !tsw_runner_set_input(runner, "x", &x, &error) && !tsw_runner_run(runner, &error))
        y = tsw_tensor_data(tsw_runner_output(runner, "y"), TSW_F32, &error);
    y ? printf("y starts with %g\n", y[0]) : fprintf(stderr, "%s\n", error.message);
    tsw_runner_destroy(runner);
    return y ? 0 : 1;
}
