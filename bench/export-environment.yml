# What the benchmarks need to export models. They create it in the cache; no test uses it.
name: tenstow-export
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu=2.13
  - timm
  - onnx
  - pip
  - pip:
      - onnx-ir
      - onnxruntime==1.24.2
      - onnxruntime-genai==0.12.0
      - optimum-onnx==0.1.0
