"""The `stoker` command that pip installs. This process becomes the program."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).with_name("bin") / "stoker"
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execv(program, ["stoker", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"stoker: cannot run {program}: {error.strerror}")


if __name__ == "__main__":
    main()
