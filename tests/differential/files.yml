channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - numpy=2.5
  - ml_dtypes=0.5
  - safetensors=0.8
