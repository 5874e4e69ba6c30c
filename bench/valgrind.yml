# For counting instructions.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - valgrind=3.27.1
