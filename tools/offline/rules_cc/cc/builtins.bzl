"""Other names for these, since a file that defines one cannot also read Bazel's own."""

BuiltInCcInfo = CcInfo
built_in_cc_common = cc_common
