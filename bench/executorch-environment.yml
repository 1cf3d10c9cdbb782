# What bench_executorch.py needs. It creates this in the cache; no test of `make test` uses it.
name: tenstow-executorch
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - executorch==1.6.0
      - pytest
      - torchvision
      - transformers
