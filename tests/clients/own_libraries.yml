# A client's own libraries: an older Abseil and Highway than lull's, and a newer TBB.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libabseil=20240722.0
  - libhwy=1.1.0
  - tbb-devel=2023.1.0
