"""The command line: `python -m expframe`."""

import sys

from expframe.cli import main

if __name__ == "__main__":
    sys.exit(main())
