import sys

from expframe.cli import main

sys.exit(main())
