# ONNX's own tests of its ops, which its package on PyPI lacks.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - onnx=1.21.0
