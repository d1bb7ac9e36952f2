"""A real FastAPI service, imported from its own description and called with no edit."""

import json
import socket
import threading

import httpx
import pytest
import uvicorn
from fastapi_clinic import KEY, TOKEN, app
from manual import run_example
from rig import midcall, wait_until

CREDENTIALS = {"API_HTTP_BEARER_TOKEN": TOKEN, "API_API_KEY_QUERY": KEY}
BOOKING = {
    "patient": {"name": 'Ada "A" Ž', "guardian": {"name": "Bo", "guardian": None}},
    "payment": {"kind": "card", "last_digits": "0042"},
    "note": None,
    "labels": {"floor": 2},
}


@pytest.fixture(scope="module")
def clinic_url():
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        wait_until(lambda: server.started)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture
def description(clinic_url, tmp_path):
    (tmp_path / "openapi.json").write_bytes(httpx.get(f"{clinic_url}/openapi.json", trust_env=False).content)
    return tmp_path / "openapi.json"


@pytest.fixture
def invoke(description, clinic_url, serve):
    server = serve(
        json.loads(midcall("import", "openapi", description, "--base-url", clinic_url).stdout), env=CREDENTIALS
    )
    return lambda name, arguments: json.loads(server.invoke(server.start_call(), name, arguments)["output"])


@pytest.mark.parametrize(
    ("name", "arguments", "understood"),
    [
        ("find_slots", {"day": "2027-04-21"}, {"day": "2027-04-21", "service": None, "urgent": False}),
        ("find_slots", {"day": "2027-04-21", "service": ["cleaning", "filling"], "urgent": True}, None),
        (
            "book",
            {"id": 7, "body_id": "b-1", "if_match": "v2", "notify": True, **BOOKING},
            {"room": 7, "booking": {"id": "b-1", **BOOKING}, "version": "v2", "notify": True},
        ),
        ("send_text", {"to": ["+1", "+2"], "text": "a&b=c"}, {"to": ["+1", "+2"], "text": "a&b=c", "key_fits": True}),
        ("cancel", {"name": "Ada Ž?", "body": [1, 2]}, {"name": "Ada Ž?", "numbers": [1, 2]}),
    ],
)
def test_the_service_understands_each_request(invoke, name, arguments, understood):
    assert invoke(name, arguments) == (understood or arguments)


def test_the_descriptions_constraints_are_checked_before_sending(invoke):
    error = invoke("find_slots", {"service": ["haircut"]})["error"]
    assert error["code"] == "invalid_arguments"
    assert "day" in error["message"]
    assert "cleaning" in error["message"]


def test_standard_error_says_what_was_skipped_and_what_to_set(description, clinic_url):
    said = midcall("import", "openapi", description, "--base-url", clinic_url).stderr
    for expected in ["POST /scans", "multipart/form-data", "4 of 5", *CREDENTIALS]:
        assert expected in said


def test_yaml_with_numeric_keys_and_aliases(tmp_path):
    (tmp_path / "api.yaml").write_text("""
openapi: 3.1
servers: [{url: "https://api.example"}]
paths:
  /a: {get: &operation {responses: {200: {description: Fine}}}}
  /b: {get: *operation}
""")
    tools = json.loads(midcall("import", "openapi", tmp_path / "api.yaml").stdout)["tools"]
    assert [tool["url"] for tool in tools] == ["https://api.example/a", "https://api.example/b"]


@pytest.mark.parametrize(
    ("text", "options", "said"),
    [
        ("swagger: '1.2'", [], "`swagger` 2.0"),
        ("openapi: 3.1.0\npaths: [", [], "api.yaml:2"),
        ("openapi: 3.1.0\npaths: {/a: {get: {}}}", [], "--base-url"),
        ("openapi: 3.1.0\npaths: {/a: {get: {tags: [pets]}}}", ["--tag", "pest"], "pets"),
        ('openapi: 3.1.0\npaths: {"/\\e[2J": {head: {}}}', ["--base-url", "https://api.example"], "0 of 1"),
    ],
)
def test_an_unusable_description_prints_no_file(tmp_path, text, options, said):
    (tmp_path / "api.yaml").write_text(text)
    done = midcall("import", "openapi", tmp_path / "api.yaml", *options, status=2)
    assert done.stdout == ""
    assert said in done.stderr
    assert "\x1b" not in done.stderr


def test_the_manuals_example(clinic_url, tmp_path):
    printed = run_example("openapi-import.md", "sh", cwd=tmp_path, env={"CLINIC_URL": clinic_url, **CREDENTIALS})
    assert '"urgent"' in printed
    assert [tool["name"] for tool in json.loads((tmp_path / "tools.json").read_text())["tools"]] == ["find_slots"]


def test_a_secret_header_s_default_is_read_from_the_environment(tmp_path, serve, endpoint):
    defaults = {"X-Api-Key": "MARK-default", "X-Version": "2"}
    parameters = [{"name": name, "in": "header", "schema": {"default": value}} for name, value in defaults.items()]
    written = {"openapi": "3.0.3", "paths": {"/": {"get": {"operationId": "find", "parameters": parameters}}}}
    (tmp_path / "api.json").write_text(json.dumps(written))
    done = midcall("import", "openapi", tmp_path / "api.json", "--base-url", endpoint.url)
    assert "MARK" not in done.stdout
    assert "API_X_API_KEY" in done.stderr
    serve(json.loads(done.stdout), env={"API_X_API_KEY": "the-real-key"}).use("find")
    assert [endpoint.requests[0].headers[name] for name in defaults] == ["the-real-key", "2"]


def test_a_secret_query_parameter_s_default_is_read_from_the_environment(tmp_path, serve, endpoint):
    defaults = {"api_key": "MARK-default", "sort_key": "name"}
    parameters = [{"name": name, "in": "query", "schema": {"default": value}} for name, value in defaults.items()]
    written = {"openapi": "3.0.3", "paths": {"/": {"get": {"operationId": "find", "parameters": parameters}}}}
    (tmp_path / "api.json").write_text(json.dumps(written))
    done = midcall("import", "openapi", tmp_path / "api.json", "--base-url", endpoint.url)
    assert "MARK" not in done.stdout
    assert "API_API_KEY" in done.stderr
    serve(json.loads(done.stdout), env={"API_API_KEY": "the-real-key"}).use("find", {"sort_key": "age"})
    assert sorted(endpoint.requests[0].target.removeprefix("/?").split("&")) == ["api_key=the-real-key", "sort_key=age"]
