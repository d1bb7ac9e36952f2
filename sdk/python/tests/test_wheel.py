"""`pip install` is all that an agent needs. The wheel is built in the dev profile, to share the tests' build."""

import json
import os
import subprocess
import sys

from rig import ROOT

AGENT = """
import importlib.resources, midcall
assert importlib.resources.files("midcall").joinpath("py.typed").is_file()
with midcall.Client.local("tools.json", allow=["127.0.0.1"]).start_call() as call:
    print(call.invoke("search").status)
"""


def test_the_wheel_carries_the_program(tools, tmp_path):
    env = {name: value for name, value in os.environ.items() if name not in ("MIDCALL_BIN", "PYTHONPATH")}

    def run(*command, cwd=tmp_path):
        return subprocess.run(command, cwd=cwd, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout

    run(sys.executable, "-m", "maturin", "build", "--profile", "dev", "--out", tmp_path, cwd=ROOT / "sdk/python")
    [wheel] = tmp_path.glob("midcall-*-py3-none-*.whl")
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", wheel)
    assert "book_appointment" in run("venv/bin/midcall", "demo")
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    assert run("venv/bin/python", "-c", AGENT) == "ok\n"
