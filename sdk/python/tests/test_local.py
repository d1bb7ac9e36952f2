"""Starting midcall from a tools file, with several worker processes."""

import json
import os
import subprocess
import sys

import httpx
import psutil
import pytest
from rig import ROOT, wait_until

from midcall import Client, MidcallError

WORKER = """
import sys, midcall
client = midcall.Client.local(sys.argv[1], allow=["127.0.0.1"], retry_for=30)
with client.start_call() as call:
    for _ in sys.stdin:
        print(call.invoke("search").status, client.url, flush=True)
"""


@pytest.fixture
def file(tools, tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps(tools))
    return tmp_path / "tools.json"


@pytest.fixture
def start_worker(file):
    workers = []

    def start():
        env = {**os.environ, "PYTHONPATH": str(ROOT / "sdk/python/src")}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        workers.append(subprocess.Popen([sys.executable, "-c", WORKER, file], env=env, text=True, **pipes))
        return workers[-1]

    yield start
    for worker in workers:
        worker.kill()
        worker.communicate()


def search(*workers):
    """Has every worker use a tool at once, and gives the one URL that served them."""
    for worker in workers:
        print(file=worker.stdin, flush=True)
    [(status, url)] = {tuple(worker.stdout.readline().split()) for worker in workers}
    assert status == "ok"
    return url


def is_gone(url):
    try:
        httpx.get(f"{url}/healthz", trust_env=False)
    except httpx.TransportError:
        return True
    return False


def test_workers_share_a_server_that_lives_as_long_as_the_last_of_them(start_worker):
    workers = [start_worker() for _ in range(4)]
    url = search(*workers)
    [starter] = [worker for worker in workers if psutil.Process(worker.pid).children()]
    workers.remove(starter)
    starter.kill()
    starter.wait()
    assert search(*workers) == url
    for worker in workers:
        worker.kill()
    wait_until(lambda: is_gone(url))


def test_a_dead_server_is_replaced_once_and_calls_go_on(start_worker):
    workers = [start_worker() for _ in range(3)]
    url = search(*workers)

    def servers():
        return [child for worker in workers for child in psutil.Process(worker.pid).children()]

    [server] = servers()
    server.kill()
    wait_until(lambda: is_gone(url) and not servers())
    search(*workers)
    assert len(servers()) == 1


def test_a_client_that_comes_as_the_last_one_leaves_is_served(file):
    for _ in range(5):
        with Client.local(file, allow=["127.0.0.1"], retry_for=30).start_call() as call:
            assert call.invoke("search").status == "ok"
        del call
    assert len(Client.local(file, allow=["127.0.0.1"]).request("GET", "/v1/calls")["data"]) == 5


def test_the_state_is_private_and_other_flags_are_refused(file, tmp_path):
    state = tmp_path / "state"
    client = Client.local(file, allow=["127.0.0.1"], state_dir=state)
    assert (state / "key").read_text() == client.key
    assert [path.stat().st_mode & 0o077 for path in (state, state / "key", state / "server.log")] == [0, 0, 0]
    with pytest.raises(MidcallError, match=r"in use by a midcall with .*--allow=127\.0\.0\.1"):
        Client.local(file, state_dir=state)


def test_a_faulty_file_raises_with_its_faults_and_can_be_mended(file):
    good = file.read_text()
    file.write_text(good.replace('"effect"', '"efect"'))
    with pytest.raises(MidcallError, match="efect"):
        Client.local(file)
    file.write_text(good)
    assert len(Client.local(file).request("GET", "/v1/tools")["data"]) == 3
    with pytest.raises(MidcallError, match="no tools file"):
        Client.local(file.with_name("absent.yaml"))
