"""The relocatable archive of lull."""

load("@lull_deps//:paths.bzl", "PREFIX", "RUNTIME")

def lull_package(name, out, contents):
    """Declares the archive; see make_package.sh.

    Args:
      name: the target's name.
      out: the archive's file.
      contents: for each folder of the archive, the targets whose files it holds.
    """
    script = Label("//tools/package:make_package.sh")
    arguments = [
        folder + "/ " + " ".join(["$(locations {})".format(target) for target in targets])
        for folder, targets in contents.items()
    ]
    native.genrule(
        name = name,
        srcs = [target for targets in contents.values() for target in targets],
        outs = [out],
        cmd = "$(location {}) $@ '{}' '{}' $(STRIP) {}".format(script, PREFIX, RUNTIME, " ".join(arguments)),
        tags = ["manual"],  # Compressing takes seconds, and //... is built after every edit.
        toolchains = [Label("@rules_cc//cc:current_cc_toolchain")],
        tools = [script],
    )
