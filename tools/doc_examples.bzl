"""Keeps the C++ examples in Markdown files compiling and running."""

load("@rules_cc//cc:defs.bzl", "cc_test")

def doc_examples_test(name, srcs, deps = [Label("//:lull")], **kwargs):
    """A GoogleTest with one case for each ```cpp block; see extract_examples.sh.

    Args:
      name: the test's name.
      srcs: Markdown files.
      deps: what the examples use.
      **kwargs: passed to cc_test.
    """
    extractor = Label("//tools:extract_examples.sh")
    native.genrule(
        name = name + "_source",
        testonly = True,
        srcs = srcs,
        outs = [name + ".cc"],
        cmd = "$(location {}) $(SRCS) >$@".format(extractor),
        tags = kwargs.get("tags", []),
        tools = [extractor],
    )
    cc_test(
        name = name,
        srcs = [name + ".cc"],
        deps = deps + [Label("@lull_deps//:gtest_main")],
        **kwargs
    )
