"""Exports a Hugging Face model with free axes: export_optimum.py FOLDER OUT TASK."""

import functools
import sys

import torch  # First, so that everything after it gets this environment's C++ library.

# isort: split
from optimum.exporters.onnx import main_export

source, target, task = sys.argv[1:]
# optimum is written for the TorchScript exporter, which is no longer PyTorch's default.
torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
main_export(source, target, task=task, do_validation=False, no_post_process=True)
