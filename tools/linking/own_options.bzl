"""Keeps a client's compiler options from lull, which it should find fast, exact and already built."""

_MODE = "//command_line_option:compilation_mode"
_LISTS = ["//command_line_option:copt", "//command_line_option:cxxopt"]

# These choose the platform or change the ABI, so a whole program must agree on them.
_SHARED = ("--sysroot=", "--gcc-toolchain=", "--target=", "-B/", "-stdlib=", "-D_GLIBCXX_", "-fsanitize", "-fno-sanitize")

# Abseil is prebuilt without sanitizers, and g++ cannot compile its headers with these checks.
_FOR_SANITIZERS = ["-DNDEBUG_SANITIZER", "-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute"]

def _shared(options):
    kept = [option for option in options if option.startswith(_SHARED)]
    if [option for option in kept if option.startswith("-fsanitize")]:
        kept += _FOR_SANITIZERS
    return kept + ["-w"]  # A client can do nothing about lull's warnings.

def _impl(settings, _attr):
    if not Label("//:lull").workspace_name:
        return settings  # lull's own workspace, where -c dbg means lull.
    return {_MODE: "opt"} | {name: _shared(settings[name]) for name in _LISTS}

own_options = transition(implementation = _impl, inputs = [_MODE] + _LISTS, outputs = [_MODE] + _LISTS)
