# clang-tidy for tools/lint.py. The release that comes with cling spends most of its time in
# system headers, which this one skips.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22.1.0
  - clang=22.1.0 # For the compiler's own headers.
