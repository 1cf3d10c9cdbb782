# Everything that the build, the tests and the linters need. `make` creates it in .conda/.
# The pip section holds test peers only and must stay last: `make demo` leaves it out.
name: tenstow
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake>=3.21
  - ninja
  - pkg-config
  - git
  - jansson>=2.14
  - xxhash>=0.8
  - dlpack>=1.0
  - onnxruntime-cpp=1.24.2=*cpu*
  - ocl-icd
  - opencl-headers
  - pocl-cpu
  - cmocka>=2
  - python=3.11
  - numpy
  - onnx=1.22
  - pip
  - pip:
      - ai-edge-litert==2.4.1
      - auditwheel
      - build
      - clang-format==14.0.6
      - clang-tidy==19.1.0.1
      - cython>=3.1
      - gcovr
      - huggingface_hub
      - hypothesis
      - mypy==1.18.2
      - omnimalloc==1.0.0
      - onnxruntime==1.24.2
      - patchelf
      - pytest
      - pytest-timeout
      - pytest-xdist
      - ruff==0.14.0
      - scikit-build-core
      - tflite-micro==0.dev20261023182759
      - tokenizers>=1
