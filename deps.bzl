"""lull's dependencies, taken from the environment that tools/environment.yml pins."""

load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")

# Target name: (entries of include/, libraries).
_LIBRARIES = {
    "absl": (["absl"], [
        "absl_base",
        "absl_city",
        "absl_crc32c",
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
    "cli11": (["CLI"], []),
    "crypto": (["openssl"], ["crypto"]),
    "curl": (["curl"], ["curl"]),
    "dlpack": (["dlpack"], []),
    "freetype": (["freetype2/freetype", "freetype2/ft2build.h"], ["freetype"]),
    "gtest": (["gtest", "gmock"], ["gmock", "gtest"]),
    "gtest_main": (["gtest", "gmock"], ["gtest_main", "gmock", "gtest"]),
    "hwy": (["hwy"], ["hwy_contrib", "hwy"]),
    "jpeg": (["jconfig.h", "jerror.h", "jmorecfg.h", "jpeglib.h"], ["jpeg"]),
    "json": (["nlohmann"], []),
    "pcre2": (["pcre2.h"], ["pcre2-8"]),
    "png": (["png.h", "pngconf.h", "pnglibconf.h"], ["png"]),
    "taskflow": (["taskflow"], []),
    "turbojpeg": (["turbojpeg.h"], ["turbojpeg"]),
    "utf8proc": (["utf8proc.h"], ["utf8proc"]),
    "xbyak": (["xbyak"], []),
    "zip": (["zip.h", "zipconf.h"], ["zip"]),
    "zlib": (["zlib.h", "zconf.h"], ["z"]),
}

# What lull's shared libraries load under names of their own; see tools/linking/make_runtime.sh.
_PRIVATE = ["absl", "crypto", "curl", "freetype", "hwy", "jpeg", "pcre2", "png", "utf8proc", "zip", "zlib"]

_LOAD = 'load("@rules_cc//cc:defs.bzl", "cc_library")\n'

_TARGET = """
cc_library(
    name = "{name}",
    hdrs = glob({headers}),
    includes = ["{folder}"],
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)
"""

_PATHS = """
PREFIX = {prefix}
RUNTIME = {runtime}
CLIENT_LINKOPTS = {client_linkopts}
CUDA_PREFIX = {cuda_prefix}
"""

def _run(ctx, script, *arguments):
    result = ctx.execute([ctx.path(script)] + list(arguments), timeout = 3600)
    if result.return_code != 0:
        fail("could not set up lull's dependencies:\n" + result.stderr)
    return result.stdout.strip()

# A client with a Bazel and a compiler of its own needs a tenth of the build environment.
def _install_libraries(ctx):
    head, _, rest = ctx.read(ctx.attr._spec).partition("  # Tools.")
    tools, _, libraries = rest.partition("  # Libraries.\n")
    patchelf = [line + "\n" for line in tools.splitlines() if line.startswith("  - patchelf=")]
    ctx.file("libraries.yml", head + patchelf[0] + libraries, executable = False)
    ctx.report_progress("Installing lull's libraries from conda-forge")
    ctx.getenv("LULL_CACHE")  # The installer reads it, so a change must run this again.
    return _run(ctx, ctx.attr._installer, "libraries.yml")

def _target(ctx, prefix, name, folder, entries, linkopts):
    headers = []
    for entry in entries:
        link = folder + "/" + entry.removeprefix("freetype2/")  # Its headers expect that on the path.
        if not ctx.path(link).exists:
            ctx.symlink(prefix + "/include/" + entry, link)
        headers.append(link + ("" if entry.endswith(".h") else "/**"))
    return _TARGET.format(name = name, headers = headers, folder = folder, linkopts = linkopts)

# The toolkit's prefix, or None. LULL_CUDA is 1 to install it, or the folder of one that is there.
def _find_cuda(ctx):
    setting = ctx.getenv("LULL_CUDA", "")
    if setting in ("", "0"):
        return None
    prefix = setting
    if setting == "1":
        ctx.report_progress("Installing the CUDA toolkit from conda-forge")
        ctx.getenv("LULL_CACHE")
        ctx.watch(ctx.attr._cuda_spec)
        prefix = _run(ctx, ctx.attr._installer, ctx.path(ctx.attr._cuda_spec))
    for folder in "include", "targets/x86_64-linux/include":
        path = ctx.path(prefix).get_child(folder)
        for entry in path.readdir() if path.exists else []:
            is_needed = entry.basename.endswith(".h") or entry.basename.endswith(".hpp") or entry.basename in ("crt", "nv")
            if is_needed and not ctx.path("cuda/" + entry.basename).exists:
                ctx.symlink(entry, "cuda/" + entry.basename)
    for header in "cuda.h", "nvrtc.h", "cublasLt.h", "cudnn.h":
        if not ctx.path("cuda/" + header).exists:
            fail("LULL_CUDA must be 0, 1 or a CUDA 13 toolkit's folder, but %s has no include/%s" % (prefix, header))
    return prefix

def _libraries_impl(ctx):
    for script in ctx.attr._installer, ctx.attr._make_runtime, ctx.attr._privatize:
        ctx.watch(script)
    prefix = ctx.getenv("LULL_PREFIX") or _install_libraries(ctx)
    private = [library for name in _PRIVATE for library in _LIBRARIES[name][1]]
    runtime = _run(ctx, ctx.attr._make_runtime, prefix, *private)
    ctx.watch(runtime)  # Users empty their caches.

    # The libraries need a newer C++ runtime than the client's linker may see.
    client_linkopts = ["-Wl,-rpath," + runtime + "/cxx", "-Wl,--allow-shlib-undefined"]
    cuda_prefix = _find_cuda(ctx)
    ctx.file("paths.bzl", _PATHS.format(prefix = repr(prefix), runtime = repr(runtime), client_linkopts = client_linkopts, cuda_prefix = repr(cuda_prefix)))

    search = ["-L" + prefix + "/lib", "-Wl,-rpath," + prefix + "/lib"]
    targets = [
        _target(ctx, prefix, name, "include", entries, search + ["-l" + library for library in libraries])
        for name, (entries, libraries) in _LIBRARIES.items()
    ]
    ctx.symlink(prefix + "/fonts/DejaVuSans.ttf", "font.ttf")
    targets.append('exports_files(["font.ttf"])\n')

    # Clients use this one, so its folders hold nothing that could displace a library of theirs.
    tbb_linkopts = [runtime + "/libtbb.so.12", "-Wl,-rpath," + runtime] + client_linkopts
    targets.append(_target(ctx, prefix, "tbb", "tbb", ["oneapi/tbb", "oneapi/tbb.h", "tbb"], tbb_linkopts))

    # Linked statically, so that a client's own BLAS neither replaces it nor is replaced.
    lapack_headers = ["cblas.h", "lapack.h", "lapacke.h", "lapacke_config.h", "lapacke_mangling.h", "openblas_config.h"]
    targets.append(_target(ctx, prefix, "lapack", "lapack", lapack_headers, [prefix + "/lib/libopenblas.a"]))
    if cuda_prefix:
        targets.append(_TARGET.format(name = "cuda", headers = ["cuda/**"], folder = "cuda", linkopts = []))
    ctx.file("BUILD.bazel", _LOAD + "".join(targets))

lull_libraries = repository_rule(
    implementation = _libraries_impl,
    doc = "Finds lull's libraries in LULL_PREFIX or the user's cache, and else installs them there.",
    attrs = {
        "_cuda_spec": attr.label(default = "//tools:cuda.yml"),
        "_installer": attr.label(default = "//tools:conda_env.sh"),
        "_make_runtime": attr.label(default = "//tools/linking:make_runtime.sh"),
        "_privatize": attr.label(default = "//tools/linking:privatize.sh"),
        "_spec": attr.label(default = "//tools:environment.yml"),
    },
)

_MPI = _LOAD + """
load("@rules_shell//shell:sh_binary.bzl", "sh_binary")

cc_library(
    name = "mpi",
    hdrs = glob(["include/*.h"]),
    includes = ["include"],
    linkopts = ["{prefix}/lib/libmpi.so", "-Wl,-rpath,{prefix}/lib"],
    visibility = ["//visibility:public"],
)

sh_binary(
    name = "mpirun",
    srcs = ["mpirun.sh"],
    visibility = ["//visibility:public"],
)
"""

# MPICH names a job's shared memory after the launcher's process id and the second. Sandboxes repeat
# ids, and two jobs would share it. So launchers with one id start some seconds apart: `sleep`
# inherits the lock.
_MPIRUN = """#!/bin/sh
flock "/dev/shm/lull-mpirun-$(id -u)-$(($$ % 1024))" sh -c "sleep 3 &" >/dev/null 2>&1
cd "${{BUILD_WORKING_DIRECTORY:-.}}" && exec "{prefix}/bin/mpiexec" "$@"
"""

def _mpi_impl(ctx):
    ctx.report_progress("Installing MPICH from conda-forge")
    ctx.getenv("LULL_CACHE")
    ctx.watch(ctx.attr._spec)
    prefix = _run(ctx, ctx.attr._installer, ctx.path(ctx.attr._spec))
    ctx.watch(prefix + "/.complete")
    for entry in ctx.path(prefix + "/include").readdir():
        if entry.basename.startswith("mpi") and entry.basename.endswith(".h"):
            ctx.symlink(entry, "include/" + entry.basename)
    ctx.file("mpirun.sh", _MPIRUN.format(prefix = prefix))
    ctx.file("BUILD.bazel", _MPI.format(prefix = prefix))

lull_mpi = repository_rule(
    implementation = _mpi_impl,
    doc = "Installs MPICH in the user's cache, once a target needs it.",
    attrs = {
        "_installer": attr.label(default = "//tools:conda_env.sh"),
        "_spec": attr.label(default = "//tools:mpi.yml"),
    },
)

def lull_deps(name = "lull_deps"):
    """Declares the repository that holds lull's dependencies.

    Args:
      name: the repository's name; lull's own targets expect the default.
    """
    lull_libraries(name = name)
    if not native.existing_rule("lull_mpi"):
        lull_mpi(name = "lull_mpi")

    # Bazel declares rules_cc in every workspace, but this one only from version 8 on.
    if not native.existing_rule("rules_shell"):
        http_archive(
            name = "rules_shell",
            sha256 = "d8cd4a3a91fc1dc68d4c7d6b655f09def109f7186437e3f50a9b60ab436a0c53",
            strip_prefix = "rules_shell-0.3.0",
            url = "https://github.com/bazelbuild/rules_shell/releases/download/v0.3.0/rules_shell-v0.3.0.tar.gz",
        )
