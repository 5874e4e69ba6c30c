"""Runs a Fashion-MNIST example, and checks its accuracy and peak memory."""

import re
import resource
import subprocess
import sys
from pathlib import Path

# The figures that the data set's README lists for such models.
MIN_ACCURACY = {"fashion_mnist": 88.33, "fashion_mnist_cnn": 91.6}
MAX_MEGABYTES = {"fashion_mnist": 250, "fashion_mnist_cnn": 500}


def main() -> None:
    name = Path(sys.argv[1]).name
    least, most = MIN_ACCURACY[name], MAX_MEGABYTES[name]
    done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True)
    print(done.stdout, end="")
    megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    print(f"Peak memory: {megabytes:.0f} MB", flush=True)

    if done.returncode != 0:
        sys.exit(f"The example exited with status {done.returncode}.")
    accuracy = re.search(r"^Test accuracy: ([\d.]+)%\n\Z", done.stdout, re.MULTILINE)
    if accuracy is None:
        sys.exit("The example's last line is not its test accuracy.")
    if float(accuracy[1]) < least:
        sys.exit(f"The accuracy is under {least}%.")
    if megabytes >= most:
        sys.exit(f"The peak memory is not under {most} MB.")


if __name__ == "__main__":
    main()
