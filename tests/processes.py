"""Run Python in a process of its own."""

import os
import subprocess
import sys
from textwrap import dedent


def python(script, *arguments, cwd=None, **environment):
    """The finished process, which must have succeeded."""
    result = subprocess.run(
        [sys.executable, "-c", dedent(script), *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | environment,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    return result
