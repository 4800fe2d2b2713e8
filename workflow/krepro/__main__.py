"""Run the command line as `python -m krepro`."""

import sys

from krepro.cli.main import main

sys.exit(main())
