"""Both of the clinic's tools files, against both of its servers."""

import json
import os
import re
import subprocess
import sys

import pytest
from curl_example import play
from manual import example
from rig import BINARY, ROOT

CLINIC = ROOT / "examples/clinic"
SECRET = "change-me-please"
DOCUMENTED_URL = "http://127.0.0.1:8000"
RECEIVERS = {
    "fastapi": [sys.executable, "-m", "uvicorn", "receiver:app", "--port", "0", "--no-access-log"],
    "express": ["node", "receiver.js"],
}
NINE = {"slot": "2027-04-21T09:00", "name": "Zoë"}


@pytest.fixture(params=RECEIVERS)
def clinic_url(request):
    env = {**os.environ, "CLINIC_SECRET": SECRET, "PORT": "0"}
    with subprocess.Popen(RECEIVERS[request.param], cwd=CLINIC, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(found[1] for line in process.stderr if (found := re.search(r"running on (\S+)", line)))
        finally:
            process.kill()


@pytest.fixture
def folder(clinic_url, tmp_path):
    """The tools files, with this server's port."""
    for name in ("tools.yaml", "tools.json"):
        (tmp_path / name).write_text((CLINIC / name).read_text().replace(DOCUMENTED_URL, clinic_url))
    return tmp_path


@pytest.fixture
def start(serve, folder, clinic_url):
    def start(file, secret=SECRET):
        variable = "CLINIC_SECRET" if file == "tools.yaml" else "MIDCALL_WEBHOOK_SECRET"
        server = serve(folder / file, env={"CLINIC_URL": clinic_url, variable: secret})
        call = server.start_call(from_number="+15550100")
        return lambda name, arguments: server.invoke(call, name, arguments)

    return start


def output(result):
    assert result["status"] == "ok", result
    return json.loads(result["output"])


@pytest.mark.parametrize("file", ["tools.yaml", "tools.json"])
def test_search_book_cancel_and_book_again(start, file):
    invoke = start(file)

    def nine_is_free():
        return NINE["slot"] in output(invoke("search_appointments", {"date": "2027-04-21"}))["slots"]

    assert nine_is_free()
    assert output(invoke("book_appointment", NINE))["booking"].items() >= {"number": "A1", **NINE}.items()
    assert not nine_is_free()
    assert output(invoke("cancel_appointment", {"number": "A1"}))["booking"]["cancelled"]
    assert nine_is_free()
    assert output(invoke("book_appointment", NINE))["booking"]["number"] == "A2"
    refused = invoke("book_appointment", {**NINE, "slot": "2027-04-21T03:00"})
    assert (refused["status"], refused["http_status"], refused["attempts"]) == ("error", 409, 1)
    assert "not free" in refused["output"]


@pytest.mark.parametrize("file", ["tools.yaml", "tools.json"])
def test_another_secret_is_refused(start, file):
    invoke = start(file, "not-the-clinic-secret")
    assert invoke("search_appointments", {"date": "2027-04-21"})["http_status"] == 401
    assert invoke("book_appointment", NINE)["http_status"] == 401


def test_the_recommended_file_books_a_slot_once_for_the_caller_s_number(start):
    invoke = start("tools.yaml")
    first = invoke("book_appointment", {**NINE, "phone": "the model's guess"})
    assert (output(first)["booking"]["phone"], first["vars"]) == ("+15550100", {"confirmation": "A1"})
    again = invoke("book_appointment", {**NINE, "name": "Zoe"})
    assert (output(again)["already_done"], again["replayed"]) == (True, True)


def test_the_project_s_first_example(serve, clinic_url, tmp_path):
    file = tmp_path / "tools.yaml"
    file.write_text(example("../README.md", "yaml"))
    server = serve(file, env={"CLINIC_URL": clinic_url, "CLINIC_SECRET": SECRET})
    _call, _slots, booked, repeated = play(example("../README.md", "sh", index=2), server)
    assert output(booked)["booking"]["number"] == "A1"
    assert output(repeated)["already_done"]

    stranger = server.use("cancel", {"number": "A1"})
    assert stranger["error"]["code"] == "not_allowed"
    assert output(server.invoke("first", "cancel", {"number": "A1"}))["booking"]["cancelled"]
    again = server.invoke("first", "book", {"slot": "2030-01-31T09:00", "name": "Ann"})
    assert output(again)["booking"]["number"] == "A2"


def test_the_readme_s_commands(folder, clinic_url):
    script = re.findall(r"```sh\n(.*?)```", (CLINIC / "README.md").read_text(), re.S)[1]
    script = f'midcall() {{ "{BINARY}" "$@"; }}\n' + script.replace(DOCUMENTED_URL, clinic_url)
    shown = subprocess.run(["bash", "-ec", script], cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert "A1" in shown
    assert "2027-04-21T11:30" in shown


def test_the_any_model_example(clinic_url, endpoint, tmp_path):
    def model(request):
        last = request.json()["messages"][-1]
        message = {"role": "assistant", "content": "Booked."}
        if last["role"] == "user":
            use = {"name": "book_appointment", "arguments": json.dumps(NINE)}
            message = {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": use}]}
        return {"choices": [{"index": 0, "message": message}]}

    endpoint.answers["/v1/chat/completions"] = model
    env = {"CLINIC_URL": clinic_url, "CLINIC_SECRET": SECRET, "MIDCALL_BIN": BINARY}
    shown = subprocess.run(
        [sys.executable, ROOT / "examples/any-model/chat.py", f"{endpoint.url}/v1", "--state-dir", tmp_path],
        env={**os.environ, **env, "PYTHONPATH": str(ROOT / "sdk/python/src")},
        input="Book nine\n",
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout
    assert shown.endswith("agent: Booked.\n")
    first, second = (request.json() for request in endpoint.requests)
    assert len(first["tools"]) == 3
    assert json.loads(second["messages"][-1]["content"])["booking"]["number"] == "A1"
