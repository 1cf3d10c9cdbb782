"""Exports a Hugging Face decoder with its cache as inputs: export_decoder.py FOLDER OUT_FOLDER."""

import functools
import sys

import torch
from optimum.exporters.onnx import main_export

# optimum is written for the TorchScript exporter, which is no longer PyTorch's default.
torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
main_export(sys.argv[1], sys.argv[2], task="text-generation-with-past", do_validation=False)
