"""Exports a decoder with onnxruntime-genai's builder: export_genai.py FOLDER OUT fp32|int4."""

import runpy
import sys

import torch  # noqa: F401  First, so that everything after it gets this environment's C++ library.

source, target, precision = sys.argv[1:]
options = ["-p", precision, "-e", "cpu", "--extra_options", "hf_token=false"]
sys.argv[1:] = ["-i", source, "-o", target, "-c", f"{target}/scratch", *options]
runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
