channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.14.*=cpu*
  - pytorch=2.14.*=cpu*
  - gxx_linux-64=13.4.0
