# What the benchmarks need to export models. They create it in the cache; no test uses it.
name: tenstow-export
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu
  - timm
  - onnx
