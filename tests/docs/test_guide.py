"""docs/guide.md, followed from an empty folder, and its agent against a real server."""

import json
import os
import re
import subprocess
import sys

import httpx
import pytest
from curl_example import play
from manual import example, run_example
from rig import ROOT, wait_until

CLINIC = ROOT / "examples/clinic"
TOKEN = "change-me-please"
*PARTS, SCENARIO = re.findall(r"^```yaml\n(.*?)^```", (ROOT / "docs/guide.md").read_text(), re.S | re.M)


def without_heading(name):
    return (CLINIC / name).read_text().partition("\n")[2]


def test_the_guide_builds_the_example_and_its_commands_pass(tmp_path):
    files = {"agent.yaml": "".join(PARTS), "agent-scenario.yaml": SCENARIO}
    for name, text in files.items():
        assert text == without_heading(name)
        (tmp_path / name).write_text(text)
    printed = run_example("guide.md", "sh", {}, cwd=tmp_path)
    assert printed.startswith("ok: agent.yaml has 8 tools and no faults\n")
    assert printed.endswith("8 passed, 0 failed\n")


@pytest.fixture
def practice():
    command = [sys.executable, "-m", "uvicorn", "practice_api:app", "--port", "0", "--no-access-log"]
    env = {**os.environ, "CLINIC_TOKEN": TOKEN}
    with subprocess.Popen(command, cwd=CLINIC, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[1] for line in process.stderr if (found := re.search(r"running on (\S+)", line)))
            with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False) as client:
                yield client
        finally:
            process.kill()


@pytest.fixture
def server(serve, practice):
    return serve(CLINIC / "agent.yaml", env={"CLINIC_URL": str(practice.base_url), "CLINIC_TOKEN": TOKEN})


def test_the_guide_s_call_books_once_and_logs_no_date_of_birth(server, practice):
    # The guide's rule refuses a slot in the past, so the test's is further off than the page's.
    script = example("guide.md", "sh", index=3).replace("2030-", "2091-")
    _call, greeting, _verified, _slots, asked, booked, repeated, _ended = play(script, server)

    assert greeting["text"] == "Hello Ann"
    assert asked["error"]["code"] == "needs_confirmation"
    assert json.loads(booked["output"])["number"] == "A1"
    assert json.loads(repeated["output"])["already_done"]
    assert len(practice.get("/patients/17/bookings").json()["bookings"]) == 1
    wait_until(lambda: practice.get("/notes").json()["notes"])
    log = server.get("/v1/invocations")["data"]
    assert {"recognise_caller", "verify_caller"} <= {entry["name"] for entry in log}
    assert "1980-03-04" not in json.dumps(log)


def test_a_caller_books_is_interrupted_rings_back_and_reschedules(server, practice):
    morning, afternoon = {"start": "2091-01-09T11:30"}, {"start": "2091-01-09T15:00"}

    def told(call, name, arguments=None, **fields):
        return json.loads(server.invoke(call, name, arguments, **fields)["output"])

    def diary():
        return [(one["number"], one["start"]) for one in practice.get("/patients/17/bookings").json()["bookings"]]

    first = server.start_call(from_number="+15550100")
    assert (
        server.send("POST", f"/v1/calls/{first}/render", {"text": "Hello {{first_name|there}}"})["text"] == "Hello Ann"
    )
    assert "does not match" in told(first, "verify_caller", {"born": "1990-01-01"}, turn=1)["error"]["message"]
    assert told(first, "list_bookings")["error"]
    assert told(first, "verify_caller", {"born": "1980-03-04"}, turn=2) == {"patients": [{"first_name": "Ann"}]}
    assert "2091-01-09T11:30:00-06:00" in told(first, "find_slots", {"date": "2091-01-09"}, turn=3)["slots"]
    assert told(first, "book", morning, turn=4)["error"]["code"] == "needs_confirmation"
    told(first, "book", morning, turn=5, tool_call_id="interrupted")
    server.send("POST", f"/v1/calls/{first}/cancel", {"tool_call_id": "interrupted"})
    assert told(first, "book", morning, turn=6)["already_done"]
    server.send("POST", f"/v1/calls/{first}/end")
    assert diary() == [("A1", "2091-01-09T17:30:00Z")]

    second = server.start_call(from_number="+15550100")
    assert "A1" not in json.dumps(told(second, "book", morning, turn=1))
    told(second, "verify_caller", {"born": "1980-03-04"}, turn=2)
    assert told(second, "book", morning)["earlier_call"]
    assert told(second, "cancel", {"number": "A7"})["error"]["code"] == "not_allowed"
    told(second, "list_bookings", turn=3)
    told(second, "find_slots", {"date": "2091-01-09"})
    question = told(second, "reschedule", {"old": "A1", **afternoon}, turn=4)["error"]["say"]
    assert question == "Shall I book Tuesday, January 9, 2091 at 3:00 PM? Shall I cancel booking A1?"
    steps = told(second, "reschedule", {"old": "A1", **afternoon}, turn=5)["steps"]
    assert [step["status"] for step in steps] == ["ok", "ok"]
    server.send("POST", f"/v1/calls/{second}/end")
    assert diary() == [("A2", "2091-01-09T21:00:00Z")]

    wait_until(lambda: len(practice.get("/notes").json()["notes"]) == 2)
    notes = [{"phone": "+15550100", "patient": 17, "last_booked": number} for number in ("A1", "A2")]
    assert practice.get("/notes").json()["notes"] == notes
