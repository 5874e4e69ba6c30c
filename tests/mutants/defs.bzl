"""Runs the random programs on a lull in which a few lines are changed."""

load("@rules_cc//cc:defs.bzl", "cc_binary")
load("@rules_shell//shell:sh_test.bzl", "sh_test")

def mutant(name, source, edits):
    """Declares a changed copy of a source file. The build fails if an edit changes nothing.

    It is linked before the original, and so takes the calls from other object files.

    Args:
      name: the target's name.
      source: the file's label.
      edits: sed commands.
    """
    steps = ["sed '%s' $@ >$@.next && ! cmp -s $@ $@.next && mv $@.next $@" % edit for edit in edits]
    native.genrule(name = name, srcs = [source], outs = [name + ".cc"], cmd = " && ".join(["cat $< >$@"] + steps))

def mutant_test(name, mutants, is_faulty = True, programs = "random_programs_test"):
    """Declares a run of the random programs.

    Args:
      name: the target's name.
      mutants: what to link in.
      is_faulty: whether it passes only if a program disagrees, and is shrunk.
      programs: the test in //tests/random_programs that draws them.
    """
    cc_binary(
        name = name + "_programs",
        testonly = True,
        srcs = mutants + ["random_order.h"],
        copts = ["-Og", "-DNDEBUG", "-ftls-model=initial-exec"],
        linkopts = ["-Wl,--allow-multiple-definition"],
        deps = ["//graph/plans", "//imperative", "//kernels/cpu", "//tests/random_programs:%s_lib" % programs, "@lull_deps//:tbb"],
    )
    sh_test(
        name = name,
        srcs = ["run.sh"],
        args = ["faulty" if is_faulty else "sound", "$(rootpath %s_programs)" % name],
        data = [name + "_programs"],
    )
