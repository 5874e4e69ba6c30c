"""Runs a command, and prints after its output its peak resident memory in megabytes.

A child starts from its parent's peak, so this is a small process of its own.
"""

import resource
import subprocess
import sys

if __name__ == "__main__":
    subprocess.run(sys.argv[1:], check=True)
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
