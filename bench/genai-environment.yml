# The current onnxruntime-genai, as a peer and for its builder, which needs a transformers that
# optimum does not take. The benchmarks create it in the cache; no test uses it.
name: tenstow-genai
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu=2.13
  - onnx
  - pip
  - pip:
      - onnx-ir
      - onnxruntime==1.32.0
      - onnxruntime-genai==0.18.0
      - transformers>=5
