"""The conversations that the README and the guide hold with midcall through curl."""

import json
import subprocess

from rig import TIMEOUT, environment

DOCUMENTED_URL = "http://127.0.0.1:7400"
DOCUMENTED_KEY = "a-key-for-trying-it"


def play(script, server):
    """Runs the script against this server, and gives each answer that it printed."""
    script = script.replace(DOCUMENTED_URL, server.url).replace(DOCUMENTED_KEY, server.key)
    env = environment({"NO_PROXY": "*"})
    printed = subprocess.check_output(["sh", "-ec", script], env=env, text=True, timeout=TIMEOUT)
    return [json.loads(line) for line in printed.splitlines()]
