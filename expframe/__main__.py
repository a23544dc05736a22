"""The command line: `python -m expframe`."""

import sys

from expframe.cli import main

sys.exit(main())
