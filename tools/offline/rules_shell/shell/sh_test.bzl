"""Forwards to the native rule, so that a build downloads nothing."""

def sh_test(**kwargs):
    native.sh_test(**kwargs)
