"""A shared library and its public headers, sealed off from whatever else a client builds."""

load("@lull_deps//:paths.bzl", "CLIENT_LINKOPTS", "PREFIX", "RUNTIME")
load("@rules_cc//cc:defs.bzl", "CcInfo", "cc_common")
load("@rules_cc//cc:find_cc_toolchain.bzl", "find_cc_toolchain", "use_cc_toolchain")
load(":own_options.bzl", "own_options")

_LINKOPTS = [
    "-Wl,--gc-sections",
    # Calls to its own exported functions are then direct too.
    "-Wl,-Bsymbolic-functions",
    # Or the loader would reject an old TBB, for a missing symbol, before lull can say why.
    "-Wl,-z,lazy",
]

def _version_script(ctx, toolchain, linking):
    archives = [
        library.pic_static_library or library.static_library
        for linker_input in linking.linker_inputs.to_list()
        for library in linker_input.libraries
    ]
    script = ctx.actions.declare_file(ctx.label.name + "_files/exports.lds")
    ctx.actions.run_shell(
        command = '"${@:2}" >"$1"',
        arguments = [script.path, ctx.file._list_exports.path, toolchain.nm_executable, ctx.attr.namespace] +
                    [file.path for file in ctx.files.hdrs] + ["--"] + [file.path for file in archives],
        inputs = depset([ctx.file._list_exports] + ctx.files.hdrs + archives, transitive = [toolchain.all_files]),
        outputs = [script],
        use_default_shell_env = True,
        mnemonic = "ListExports",
    )
    return script

def _link(ctx, toolchain, features):
    linking = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps]).linking_context
    script = _version_script(ctx, toolchain, linking)
    library = cc_common.link(
        actions = ctx.actions,
        name = ctx.label.name + "_files/unsealed",
        cc_toolchain = toolchain,
        feature_configuration = features,
        linking_contexts = [linking],
        output_type = "dynamic_library",
        user_link_flags = _LINKOPTS + ["-Wl,--version-script=" + script.path, "-Wl,-soname," + ctx.outputs.out.basename],
        additional_inputs = [script],
    ).library_to_link
    unsealed = library.resolved_symlink_dynamic_library or library.dynamic_library
    ctx.actions.run_shell(
        command = 'cp "$4" "$5" && chmod u+w "$5" && "$1" "$2" "$3" "$5" && "$2" "$6" "$3:$3/cxx" "$5"',
        arguments = [ctx.file._privatize.path, PREFIX + "/bin/patchelf", RUNTIME, unsealed.path, ctx.outputs.out.path, "--add-rpath" if ctx.attr.keeps_rpath else "--set-rpath"],
        inputs = [ctx.file._privatize, unsealed],
        outputs = [ctx.outputs.out],
        use_default_shell_env = True,
        mnemonic = "Privatize",
    )

# A cc_library would put all of this repository on the client's include path, graph/nodes/node.h too.
def _include_folder(ctx):
    folder = ctx.label.name + "_files/include"
    links = []
    for header in ctx.files.hdrs:
        links.append(ctx.actions.declare_file("/".join([folder, header.owner.package, header.owner.name])))
        ctx.actions.symlink(output = links[-1], target_file = header)
    return cc_common.create_compilation_context(
        # This repository's own targets find the originals first.
        headers = depset(links + ctx.files.hdrs),
        system_includes = depset([links[0].path.rpartition(folder)[0] + folder]),
    )

def _impl(ctx):
    toolchain = find_cc_toolchain(ctx)
    features = cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = toolchain,
        requested_features = ctx.features,
        unsupported_features = ctx.disabled_features,
    )
    _link(ctx, toolchain, features)
    linker_input = cc_common.create_linker_input(
        owner = ctx.label,
        libraries = depset([cc_common.create_library_to_link(
            actions = ctx.actions,
            cc_toolchain = toolchain,
            feature_configuration = features,
            dynamic_library = ctx.outputs.out,
        )]),
        user_link_flags = CLIENT_LINKOPTS,
    )
    return [
        DefaultInfo(files = depset([ctx.outputs.out]), runfiles = ctx.runfiles([ctx.outputs.out])),
        CcInfo(
            compilation_context = _include_folder(ctx),
            linking_context = cc_common.create_linking_context(linker_inputs = depset([linker_input])),
        ),
    ]

lull_shared_library = rule(
    implementation = _impl,
    doc = "What a client depends on: one shared library that exports what `hdrs` declare.",
    attrs = {
        "deps": attr.label_list(cfg = own_options, providers = [CcInfo], doc = "The code, as `lull_library` targets."),
        "hdrs": attr.label_list(allow_files = [".h"], doc = "The public headers."),
        "keeps_rpath": attr.bool(doc = "Whether it loads a library from outside the runtime folder."),
        "namespace": attr.string(mandatory = True, doc = "The C++ namespace of the API."),
        "out": attr.output(mandatory = True, doc = "The library's file."),
        "_list_exports": attr.label(default = ":list_exports.sh", allow_single_file = True),
        "_privatize": attr.label(default = ":privatize.sh", allow_single_file = True),
    },
    fragments = ["cpp"],
    provides = [CcInfo],
    toolchains = use_cc_toolchain(),
)
