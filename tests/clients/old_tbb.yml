# A TBB that is too old for lull.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - tbb-devel=2021.8.0
