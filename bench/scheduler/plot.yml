channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - matplotlib-base=3.10
