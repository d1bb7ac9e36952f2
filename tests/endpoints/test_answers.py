"""What the model and the log get of an answer, through the whole service."""

import json

import pytest
from diary import logged
from manual import example

ANN = {"id": 7, "first_name": "Ann", "next_visit": "2031-07-08T19:00:00Z", "born": "1980-03-04"}


def serve_example(serve, endpoint, tmp_path, more=""):
    tool = example("answers.md", "yaml").replace("https://clinic.example", endpoint.url) + more
    file = tmp_path / "tools.yaml"
    file.write_text("timezone: America/Chicago\ntools:\n- " + tool.replace("\n", "\n  "))
    return serve(file)


def test_the_pages_example_picks_nobody_from_a_shared_phone(serve, endpoint, tmp_path):
    server = serve_example(serve, endpoint, tmp_path)

    def find(*patients):
        endpoint.answers["/patients"] = {"patients": patients}
        return server.use("find_patient", from_number="+15550100")

    alone = find(ANN)
    assert json.loads(alone["output"]) == {"patients": [{"first_name": "Ann", "next_visit": ANN["next_visit"]}]}
    assert alone["vars"] == {"patient_id": 7}
    assert find()["error"]["message"] == "No patient has this number. Ask for a name."
    shared = find(ANN, {**ANN, "id": 8})
    assert (shared["status"], shared["vars"]) == ("ok", {})
    assert "several different values" in server.get(f"/v1/invocations/{shared['id']}")["hint"]


def test_a_tool_with_times_shows_them_in_the_calls_zone(serve, endpoint, tmp_path):
    endpoint.answers["/patients"] = {"patients": [ANN]}
    server = serve_example(serve, endpoint, tmp_path, "times: utc\n")
    assert "2031-07-08T14:00:00-05:00" in server.use("find_patient", from_number="+15550100")["output"]


def test_a_token_in_a_variable_is_masked_in_every_answer_and_can_be_set_again(serve, endpoint):
    token = "a-token-for-this-call"
    endpoint.answers |= {"/in": {"token": token}, "/orders": (401, {"saw": token})}
    server = serve()
    sets_token = [{"name": "token", "json_path": "token"}]
    server.define(
        {"name": "sign_in", "url": f"{endpoint.url}/in", "method": "GET", "response_vars": sets_token},
        {"name": "orders", "url": f"{endpoint.url}/orders", "headers": {"Authorization": "Bearer {{token}}"}},
    )
    call = server.start_call()
    for name in ["sign_in", "sign_in", "orders"]:
        output = server.invoke(call, name)["output"]
        assert "***" in output
        assert token not in output
    assert endpoint.to("/orders")[0].headers["Authorization"] == f"Bearer {token}"


@pytest.mark.parametrize("value", ["078-05-1120", "42"])
def test_a_sensitive_header_reaches_the_model_and_not_the_log(tenant, endpoint, value):
    endpoint.answers["/"] = (200, {"a": 1}, {"X-Ssn": value})
    tenant.define({"name": "find", "url": endpoint.url, "response": {"headers": ["X-Ssn"]}, "sensitive": ["x-ssn"]})
    call = tenant.start_call()
    assert json.loads(tenant.invoke(call, "find")["output"])["headers"] == {"X-Ssn": value}
    assert json.loads(logged(tenant, call, "find")[0]["output"])["headers"] == {"X-Ssn": "***"}
