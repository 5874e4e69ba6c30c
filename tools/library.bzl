"""The compiler options that lull's own code needs, whatever a client's build sets."""

_COPTS = [
    "-std=c++20",
    "-DNDEBUG",  # As in the prebuilt Abseil.
    "-ffp-contract=off",  # A contracted multiply-add would change a result's bits.
    "-fno-math-errno",
    # Without these, position-independent code inlines less, and reads thread-locals through calls.
    "-fno-semantic-interposition",
    "-ftls-model=initial-exec",
]

def lull_library(name, copts = [], **kwargs):
    """A cc_library of lull.

    Args:
      name: the target's name.
      copts: further compiler options.
      **kwargs: passed to cc_library.
    """
    native.cc_library(
        name = name,
        copts = _COPTS + copts,
        linkstatic = True,
        alwayslink = True,  # Nothing in the shared library refers to its API.
        **kwargs
    )
