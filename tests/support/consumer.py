"""A program outside the checkout that does the main job: plan some buffers and run a model."""

import os

from support.runners import save_model
from support.shell import run

NO_ENVIRONMENT = {"PATH": os.defpath}
MODEL = "m (float[batch, 4] x) => (float[batch, 4] y) { sum = Add(x, x)  y = Relu(sum) }"
EXPECTED = "arena 150\ny 0 4 6 8\n"

# Both C and C++.
SOURCE = r"""
#include <stdio.h>
#include <tenstow/plan.h>
#include <tenstow/registry_json.h>
#include <tenstow/runner.h>

int main(void) {
    static tsw_error error;
    tsw_buffer buffers[] = {{0, 2, 100}, {1, 3, 50}, {2, 4, 100}};
    tsw_problem problem = {buffers, 3};
    tsw_plan *plan;
    if (tsw_plan_create(&problem, NULL, &plan, &error)) return puts(error.message), 1;
    printf("arena %d\n", (int)tsw_plan_arena_bytes(plan));
#ifndef CORE_ONLY
    float row[] = {-1, 2, 3, 4};
    tsw_shape shape = {2, {1, 4}};
    tsw_runner *runner;
    tsw_tensor x;
    tsw_bytes json = {0}; // So that it needs jansson.
    if (tsw_runner_open("model.onnx", NULL, &runner, &error) ||
        tsw_registry_to_json(tsw_runner_registry(runner), &json, &error) ||
        tsw_tensor_wrap(&x, "x", TSW_F32, shape, row, &error) ||
        tsw_runner_set_input(runner, "x", &x, &error) || tsw_runner_run(runner, &error))
        return puts(error.message), 1;
    float *y = (float *)tsw_tensor_data(tsw_runner_output(runner, "y"), TSW_F32, &error);
    printf("y %g %g %g %g\n", y[0], y[1], y[2], y[3]);
    tsw_runner_destroy(runner);
#endif
    return 0;
}
"""
SCRIPT = """
import tenstow
print("arena", tenstow.plan([0, 1, 2], [2, 3, 4], [100, 50, 100]).arena_bytes)
runner = tenstow.Runner("model.onnx")
assert tenstow.Registry.from_json(runner.registry.to_json())["y"].shape == ("batch", 4)
print("y", *(f"{y:g}" for y in runner.run(None, {"x": [[-1, 2, 3, 4]]})[0][0]))
"""


def write_project(folder, cmake=""):
    (folder / "CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.21)\n{cmake}\n")
    for name, text in ("main.c", SOURCE), ("main.cpp", SOURCE), ("main.py", SCRIPT):
        (folder / name).write_text(text)
    save_model(folder / "model.onnx", MODEL)


def check_main_job(folder, *command):
    assert run(*command, cwd=folder, env=NO_ENVIRONMENT) == EXPECTED
