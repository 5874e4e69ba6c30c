# The peers of bench/compare media.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pillow=12.3
  - matplotlib-base
  - scipy
