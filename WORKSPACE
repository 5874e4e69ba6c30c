workspace(name = "lull")

load("//:deps.bzl", "lull_deps")

lull_deps()
