"""The compiler options that lull's own code needs, whatever a client's build sets."""

def lull_library(name, copts = [], **kwargs):
    """A cc_library of lull.

    Args:
      name: the target's name.
      copts: further compiler options.
      **kwargs: passed to cc_library.
    """

    # NDEBUG matches the prebuilt Abseil. A contracted multiply-add would change a result's bits.
    # Recording reads a few thread-locals for each op, which the default model does through calls.
    native.cc_library(
        name = name,
        copts = ["-std=c++20", "-DNDEBUG", "-ffp-contract=off", "-fno-math-errno", "-ftls-model=initial-exec"] + copts,
        linkstatic = True,
        **kwargs
    )
