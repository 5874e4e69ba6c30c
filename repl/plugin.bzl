"""Builds a library for cling to load."""

load("@lull_deps//:paths.bzl", "PREFIX")

_COPTS = [
    "-std=c++20 -Og -DNDEBUG -fPIC -fvisibility=hidden -Wall -Wextra",
    "-fno-rtti",  # As cling has none for the classes that a plugin derives from.
    "-isystem " + PREFIX + "/include",
    "-isystem " + PREFIX + "/include/cling/UserInterface",
]

def cling_plugin(name, out, srcs, hdrs):
    """Compiles with the pinned compiler, which made cling, and links against nothing.

    cc_binary would need every header of LLVM declared. The plugin's symbols come from the process
    that loads it: cling, its LLVM, and liblull.so.

    Args:
      name: the target's name.
      out: the library's file.
      srcs: the sources, in this package.
      hdrs: the headers of this repository that they include.
    """
    compiler = PREFIX + "/bin/x86_64-conda-linux-gnu-g++"
    for src in srcs:
        native.genrule(
            name = "%s_%s" % (name, src.removesuffix(".cc")),
            srcs = [src] + hdrs,
            outs = [src + ".o"],
            cmd = "{0} {1} -iquote $$(dirname $(location {2}))/.. -c $(location {2}) -o $@".format(compiler, " ".join(_COPTS), src),
        )
    native.genrule(
        name = name,
        srcs = [src + ".o" for src in srcs],
        outs = [out],
        # The compiler adds its own folder as a search path, which a package must not keep. Only
        # setting another wipes its text.
        cmd = "{0} -shared -s $(SRCS) -o $@ && {1} --set-rpath x $@ && {1} --remove-rpath $@".format(compiler, PREFIX + "/bin/patchelf"),
    )
