"""lull's dependencies, taken from the environment that tools/environment.yml pins."""

# Target name: (entries of include/, libraries).
_LIBRARIES = {
    "absl": (["absl"], [
        "absl_base",
        "absl_city",
        "absl_hash",
        "absl_hashtablez_sampler",
        "absl_raw_hash_set",
        "absl_raw_logging_internal",
        "absl_spinlock_wait",
        "absl_str_format_internal",
        "absl_strings",
        "absl_throw_delegate",
    ]),
    "benchmark": (["benchmark"], ["benchmark"]),
    "dlpack": (["dlpack"], []),
    "dnnl": (["oneapi/dnnl"], ["dnnl"]),
    "gtest": (["gtest", "gmock"], ["gmock", "gtest"]),
    "gtest_main": (["gtest", "gmock"], ["gtest_main", "gmock", "gtest"]),
    "hwy": (["hwy"], ["hwy"]),
    "taskflow": (["taskflow"], []),
    "tbb": (["oneapi/tbb"], ["tbb"]),
    "xbyak": (["xbyak"], []),
    "zlib": (["zlib.h", "zconf.h"], ["z"]),
}

_TARGET = """
cc_library(
    name = "{name}",
    hdrs = glob({headers}),
    includes = ["include"],
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)
"""

def _environment_prefix(ctx):
    result = ctx.execute([ctx.path(ctx.attr._installer), ctx.path(ctx.attr._spec)], timeout = 3600, quiet = False)
    if result.return_code != 0:
        fail("could not create lull's build environment:\n" + result.stderr)
    return result.stdout.strip()

def _libraries_impl(ctx):
    prefix = ctx.getenv("LULL_PREFIX") or _environment_prefix(ctx)
    for entry in {entry: None for entries, _ in _LIBRARIES.values() for entry in entries}:
        ctx.symlink(prefix + "/include/" + entry, "include/" + entry)
    search = ["-L" + prefix + "/lib", "-Wl,-rpath," + prefix + "/lib"]
    ctx.file("BUILD.bazel", "".join([
        _TARGET.format(
            name = name,
            headers = ["include/" + e + ("" if e.endswith(".h") else "/**") for e in entries],
            linkopts = search + ["-l" + library for library in libraries],
        )
        for name, (entries, libraries) in _LIBRARIES.items()
    ]))

_libraries = repository_rule(
    implementation = _libraries_impl,
    attrs = {
        "_installer": attr.label(default = "//tools:conda_env.sh"),
        "_spec": attr.label(default = "//tools:environment.yml"),
    },
)

def lull_deps(name = "lull_deps"):
    """Declares the repository that holds lull's dependencies.

    Args:
      name: the repository's name; lull's own targets expect the default.
    """
    _libraries(name = name)
