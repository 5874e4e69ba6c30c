"""How lull's own code is compiled, whatever a client's build sets."""

load("@rules_cc//cc:defs.bzl", "cc_library")

_COPTS = [
    "-std=c++20",
    "-DNDEBUG",  # As in the prebuilt Abseil.
    "-ffp-contract=off",  # A contracted multiply-add would change a result's bits.
    "-fno-math-errno",
    # Without these, position-independent code inlines less, and reads thread-locals through calls.
    "-fno-semantic-interposition",
    "-ftls-model=initial-exec",
]

_FILES_PER_UNIT = 12

_JOIN = """for file in $(SRCS); do echo "#line 1 \\"$$file\\""; cat "$$file"; done >$@"""

def _units(name, srcs):
    folders = {}
    for src in srcs:
        folders.setdefault(src.rpartition("/")[0], []).append(src)
    units = []
    for files in folders.values():
        count = (len(files) + _FILES_PER_UNIT - 1) // _FILES_PER_UNIT
        for i in range(count):
            unit = "%s_%d" % (name, len(units))
            native.genrule(
                name = unit,
                srcs = files[i * len(files) // count:(i + 1) * len(files) // count],
                outs = [unit + ".cc"],
                cmd = _JOIN,
            )
            units.append(unit + ".cc")
    return units

def lull_library(name, srcs = [], joined_srcs = [], copts = [], **kwargs):
    """A cc_library of lull.

    Args:
      name: the target's name.
      srcs: private headers, and sources that are each compiled alone.
      joined_srcs: sources that are compiled several at a time, since parsing headers is most of a
        compile. Those of one folder must not define the same private name. clang-tidy checks that
        each still compiles alone.
      copts: further compiler options.
      **kwargs: passed to cc_library.
    """
    cc_library(
        name = name,
        srcs = srcs + _units(name, joined_srcs),
        copts = _COPTS + copts,
        linkstatic = True,
        alwayslink = True,  # Nothing in the shared library refers to its API.
        **kwargs
    )
