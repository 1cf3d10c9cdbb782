"""Exports a Hugging Face decoder with its cache: export_decoder.py FOLDER OUT optimum|genai."""

import functools
import runpy
import sys

import torch  # First, so that everything after it gets this environment's C++ library.

source, target, exporter = sys.argv[1:]
if exporter == "optimum":
    from optimum.exporters.onnx import main_export

    # optimum is written for the TorchScript exporter, which is no longer PyTorch's default.
    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
    main_export(source, target, task="text-generation-with-past", do_validation=False)
else:
    options = ["-p", "fp32", "-e", "cpu", "--extra_options", "hf_token=false"]
    sys.argv[1:] = ["-i", source, "-o", target, "-c", f"{target}/scratch", *options]
    runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
