"""Forwards to Bazel's own functions."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

find_cc_toolchain = find_cpp_toolchain
use_cc_toolchain = use_cpp_toolchain
