"""The examples in the pages under docs/."""

import os
import re
import subprocess
import sys
from pathlib import Path

from rig import BINARY, ROOT, TIMEOUT


def example(page, language, index=0):
    """One of the page's blocks of code in that language."""
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.S | re.M)[index]


def run_example(page, language, env, cwd=None, index=0):
    """Runs it as a program, with the binary on the path, and gives what it printed."""
    interpreter = {"python": [sys.executable, "-c"], "sh": ["sh", "-ec"]}[language]
    path = os.pathsep.join([str(Path(BINARY).parent), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "NO_PROXY": "*", **env}
    command = [*interpreter, example(page, language, index)]
    return subprocess.check_output(command, env=env, cwd=cwd, text=True, timeout=2 * TIMEOUT)
