# The build environment. bazelw creates it once for each version of this file.
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Tools. cling brings g++ 13.4, and clang-format and clang-tidy 18.
  - bazel=7.7.1
  - cling=1.2
  - gxx_linux-64=13.4.0
  - clang-tools=18.1.8
  - python=3.11
  - curl=8.21.0
  - buildifier=8.5.1
  - shellcheck=0.11.0
  - ruff=0.16.9
  - mypy=2.3.0
  - git=2.55.0
  - cmake=4.4.3
  - ninja=1.13.2
  - pkg-config=0.29.2
  - patchelf=0.19.2
  - pexpect=4.9.0
  - valgrind=3.27.1
  # Libraries.
  - libabseil=20260107.1
  - tbb-devel=2022.3.0
  - libhwy=1.4.0
  - xbyak=7.37
  - zlib=1.3.2
  - libzip=1.12.1
  - nlohmann_json=3.12.0
  - libjpeg-turbo=3.2.0
  - libpng=1.6.59
  - freetype=2.14.3
  - font-ttf-dejavu-sans-mono=2.37
  - pcre2=10.47
  - openssl=3.6.5
  - libcurl=8.21.0
  - libutf8proc=2.11.3
  - openblas=0.3.34=pthreads*
  - gtest=1.17.0
  - gmock=1.17.0
  - benchmark=1.9.5
  - taskflow=4.0.0
  - dlpack=1.3
  - cli11=2.7.2
