"""Bazel calls this in every workspace. lull builds no Java."""

def local_java_repository(**_kwargs):
    pass
