"""Forwards to the native rules, so that a build downloads nothing."""

load(":builtins.bzl", "BuiltInCcInfo", "built_in_cc_common")

CcInfo = BuiltInCcInfo
cc_common = built_in_cc_common

def cc_library(**kwargs):
    native.cc_library(**kwargs)

def cc_binary(**kwargs):
    native.cc_binary(**kwargs)

def cc_test(**kwargs):
    native.cc_test(**kwargs)

def cc_toolchain(**kwargs):
    native.cc_toolchain(**kwargs)

def cc_toolchain_suite(**kwargs):
    native.cc_toolchain_suite(**kwargs)
