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

# What liblull.so loads under names of its own; see tools/linking/make_runtime.sh.
_PRIVATE = ["absl", "dnnl", "hwy", "zlib"]

_PATHS = """
PREFIX = {prefix}
RUNTIME = {runtime}
CLIENT_LINKOPTS = {client_linkopts}
"""

def _run(ctx, *command):
    result = ctx.execute(command, timeout = 3600, quiet = False)
    if result.return_code != 0:
        fail("could not set up lull's dependencies:\n" + result.stderr)
    return result.stdout.strip()

def _libraries_impl(ctx):
    ctx.watch(ctx.attr._privatize)
    prefix = ctx.getenv("LULL_PREFIX") or _run(ctx, ctx.path(ctx.attr._installer), ctx.path(ctx.attr._spec))
    runtime = _run(ctx, ctx.path(ctx.attr._make_runtime), prefix, *[library for name in _PRIVATE for library in _LIBRARIES[name][1]])

    # The libraries need a newer C++ runtime than the client's linker may see.
    client_linkopts = ["-Wl,-rpath," + runtime + "/cxx", "-Wl,--allow-shlib-undefined"]
    ctx.file("paths.bzl", _PATHS.format(prefix = repr(prefix), runtime = repr(runtime), client_linkopts = client_linkopts))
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
        "_make_runtime": attr.label(default = "//tools/linking:make_runtime.sh"),
        "_privatize": attr.label(default = "//tools/linking:privatize.sh"),
        "_spec": attr.label(default = "//tools:environment.yml"),
    },
)

def lull_deps(name = "lull_deps"):
    """Declares the repository that holds lull's dependencies.

    Args:
      name: the repository's name; lull's own targets expect the default.
    """
    _libraries(name = name)
