"""The macros behind the tests of lull's public API."""

load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

# The tests' own code needs no more, and it compiles in a third of the time.
TEST_COPTS = ["-Og"]

_DEPS = [
    "//:lull",
    "//tests/testing",
    "@lull_deps//:gtest_main",
]

def lull_test_library(name, deps = [], **kwargs):
    """Declares code that tests share.

    Args:
      name: the target's name.
      deps: with //tests/testing among them, its header comes precompiled, which halves a compile.
      **kwargs: passed on to cc_library.
    """
    precompiled = "//tests/testing" in deps
    cc_library(
        name = name,
        testonly = True,
        additional_compiler_inputs = ["//tests/testing:precompiled"] if precompiled else [],
        copts = TEST_COPTS + (["-include", "tests/testing/precompiled.h"] if precompiled else []),
        linkstatic = True,
        deps = deps,
        **kwargs
    )

def lull_test(name, srcs = None, deps = [], data = [], env = {}, each_isa = False, more_isas = [], size = "medium"):
    """Declares a test.

    Args:
      name: the target's name.
      srcs: its sources; by default, the file of that name in the package or one of its folders.
      deps: what it needs beside lull, GoogleTest and //tests/testing.
      data: the files that it reads.
      env: variables to set for it.
      each_isa: whether to compile it once and run it under each LULL_ISA, as NAME_avx2 and so on.
        LULL_ISA is a ceiling, so a machine that lacks a set runs the best that it has.
      more_isas: further values of LULL_ISA for that.
      size: Bazel's size of the test.
    """
    srcs = srcs or native.glob(["**/%s.cc" % name], allow_empty = False)
    if native.package_name() == "tests/internal":
        # Linked in, the API works on the same layers as the test, and not on liblull.so's own.
        deps = depset(deps + ["//imperative"]).to_list()
    common = {"args": ["--gtest_fail_if_no_test_linked"], "data": data, "linkstatic": True, "size": size, "visibility": ["//tests:__pkg__"]}

    # tests/cuda links the same code with another main, and tests/mutants with another lull.
    lull_test_library(
        name = name + "_lib",
        srcs = srcs,
        deps = _DEPS + deps,
        alwayslink = True,
        visibility = ["//tests:__subpackages__"],
    )
    if not each_isa:
        cc_test(name = name, env = env, deps = [name + "_lib"], **common)
        return
    isas = ["avx512", "avx2", "baseline"] + more_isas
    for isa in isas:
        cc_test(name = name + "_" + isa, env = env | {"LULL_ISA": isa}, deps = [name + "_lib"], **common)
    native.test_suite(name = name, tests = [name + "_" + isa for isa in isas])
