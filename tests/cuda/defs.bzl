"""The macros behind the tests of the CUDA back end."""

load("@lull_deps//:paths.bzl", "CUDA_PREFIX")
load("@rules_cc//cc:defs.bzl", "cc_test")
load("//tests:defs.bzl", "lull_test_library")

# Without the toolkit, "bazel test //..." leaves such targets out.
NEEDS_TOOLKIT = [] if CUDA_PREFIX else ["manual"]

_SIMULATOR = "//tests/cuda/simulator"

# These take about half of the simulator's time. They have the tag "slow", and .ci/full runs them.
_SLOW = [name + "_test" for name in [
    "attention",
    "batching",
    "complex",
    "composite_accuracy",
    "control_flow",
    "convolution",
    "derivatives",
    "examples",
    "functional",
    "linalg",
]]

def _on_gpu(real, simulated):
    return select({"//tests/cuda:real_gpu": real, "//conditions:default": simulated})

def _without(patterns):
    return ["--gtest_filter=-" + ":".join(patterns)] if patterns else []

def _test(name, deps, simulated_env = {}, args = [], simulated = False):
    env = dict(simulated_env, LULL_CUDA_PATH = _SIMULATOR.lstrip("/"))
    folder = [_SIMULATOR + ":folder"]
    cc_test(
        name = name,
        args = ["--gtest_fail_if_no_test_linked"] + args,
        data = folder if simulated else _on_gpu([], folder),
        env = env if simulated else _on_gpu({}, env),
        linkstatic = True,
        size = "large",
        # The simulator's cache of compiled kernels outlives a test.
        tags = NEEDS_TOOLKIT + ["no-sandbox"] + (["slow"] if name in _SLOW else []),
        deps = deps,
    )

def cuda_test(name, deps = [], simulated = False, both_orders = False):
    """Declares a test whose source is its name with ".cc". Its default device is the CPU.

    Args:
      name: the target's name.
      deps: what it needs beside lull, GoogleTest and the two testing libraries.
      simulated: whether it uses the simulator's controls, and so never runs on a real GPU.
      both_orders: whether NAME_reversed runs it again, with warps and blocks in the other order.
    """
    lull_test_library(
        name = name + "_lib",
        srcs = [name + ".cc"],
        tags = NEEDS_TOOLKIT,
        deps = deps + [":testing", "//tests/testing", "@lull_deps//:gtest_main"] + ([_SIMULATOR] if simulated else []),
        alwayslink = True,
    )
    _test(name, [name + "_lib"], simulated = simulated)
    if both_orders:
        _test(name + "_reversed", [name + "_lib"], {"LULL_SIMULATOR_SEED": "1"}, simulated = simulated)

def shared_test(name, package = "//tests", cpu_only = [], too_large = [], simulated_env = {}):
    """Runs one of the CPU's tests again, with a GPU as the default device.

    Args:
      name: the name of a lull_test, and of this one.
      package: where that is.
      cpu_only: patterns for its cases that are about the CPU back end itself.
      too_large: patterns for its cases that only a real GPU runs.
      simulated_env: variables that shorten it for the simulator.
    """
    _test(
        name,
        [":main", package + ":" + name + "_lib"],
        args = _on_gpu(_without(cpu_only), _without(cpu_only + too_large)),
        simulated_env = simulated_env,
    )
