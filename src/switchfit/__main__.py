"""``python -m switchfit``."""

import sys

from switchfit.cli import main

sys.exit(main())
