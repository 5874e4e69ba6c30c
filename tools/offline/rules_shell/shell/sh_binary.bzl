"""Forwards to the native rule, so that a build downloads nothing."""

def sh_binary(**kwargs):
    native.sh_binary(**kwargs)
