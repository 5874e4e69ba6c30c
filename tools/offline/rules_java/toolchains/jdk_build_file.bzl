"""Bazel loads this in every workspace. lull builds no Java."""

JDK_BUILD_TEMPLATE = ""
