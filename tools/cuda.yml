# The CUDA toolkit, which a build with LULL_CUDA=1 installs: headers to compile against, and the
# libraries that lull falls back on when the system has none.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=13.0
  - cuda-cudart-dev_linux-64=13.0.96
  - cuda-crt-dev_linux-64=13.0.88
  - cuda-driver-dev_linux-64=13.0.96
  - cuda-nvrtc-dev=13.0.88
  - libcublas-dev=13.1.0.3
  - libcudnn-dev=9.20.0.48
