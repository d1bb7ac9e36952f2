"""`midcall call` and `check`, and how `serve` is configured."""

import json
import re
import subprocess

import certificates
import pytest
from rig import BINARY, ENCRYPTION_KEY, Client, environment, midcall
from signatures import signers
from stores import empty_database

SLOT = {"type": "object", "properties": {"slot": {"type": "string"}}, "required": ["slot"]}
ALLOW = ("--allow", "127.0.0.1")


@pytest.fixture
def write(tmp_path):
    def write(content):
        (tmp_path / "tools.json").write_text(json.dumps(content, indent=1))
        return tmp_path / "tools.json"

    return write


def test_call_prints_the_output_and_tells_no_event_endpoint(write, endpoint):
    endpoint.answers["/nl"] = {"booked": "\x1b[2J\x9b"}
    tool = {"name": "book", "url": endpoint.url + "/{{land}}", "parameters": SLOT}
    file = write({"tools": [tool], "webhooks": [{"url": f"{endpoint.url}/events"}]})
    command = ("call", file, "book", '{"slot": "noon"}', "--var", "land=nl", "--var", "call_id=trial", *ALLOW)
    printed, result = midcall(*command).stdout, json.loads(midcall(*command, "--json").stdout)
    assert json.loads(printed) == json.loads(result["output"]) == endpoint.answers["/nl"]
    assert printed.strip().isprintable()
    assert [(request.path, request.headers["Midcall-Call-Id"]) for request in endpoint.requests] == [
        ("/nl", "trial")
    ] * 2


def test_a_dry_run_prints_what_a_run_sends(write, endpoint):
    file = write({"name": "book", "url": "${BASE}/book", "parameters": SLOT, "args_only": True, "secret": "s3cret"})
    command, env = ("call", file, "book", '{"slot": 5}', *ALLOW), {"BASE": endpoint.url}
    shown = json.loads(midcall(*command, "--dry-run", "--json", env=env).stdout)
    assert (shown["url"], endpoint.connections) == ("${BASE}/book", 0)
    midcall(*command, env=env)
    [request] = endpoint.requests
    assert (shown["body"].encode(), shown["headers"]["X-Signature"]) == (request.body, request.headers["X-Signature"])


def test_call_says_when_it_held_a_retry_back_and_how_to_have_it(write, endpoint):
    endpoint.answers["/"] = (502, {})
    command = ("call", write({"name": "book", "url": endpoint.url}), "book", *ALLOW)
    assert "--retry always" in midcall(*command, status=1).stderr
    assert len(endpoint.requests) == 1
    assert "held back" not in midcall(*command, "--retry", "always", status=1).stderr
    assert len(endpoint.requests) == 4


def test_call_waits_for_a_background_tool(write, endpoint):
    file = write({"name": "book", "url": endpoint.url, "execution": {"background": True}})
    assert json.loads(midcall("call", file, "book", *ALLOW).stdout) == {"ok": True}


def test_call_s_exit_status_tells_an_outcome_from_a_mistake(write, endpoint, tmp_path):
    file = write({"name": "book", "url": endpoint.url, "parameters": SLOT})
    assert f"--allow 127.0.0.1:{endpoint.server_port}" in midcall("call", file, "book", '{"slot":""}', status=1).stderr
    for flags in (ALLOW, ["--dry-run"]):
        assert "slot" in midcall("call", file, "book", "{}", *flags, status=1).stdout
        assert "`book`" in midcall("call", file, "boook", *flags, status=1).stdout
    assert "NAME=VALUE" in midcall("call", file, "book", "--var", "x", status=2).stderr
    assert "absent.yaml" in midcall("call", tmp_path / "absent.yaml", "book", status=2).stderr
    assert "method" in midcall("call", write({"name": "book", "metod": "GET"}), "book", status=2).stderr
    assert endpoint.connections == 0


def test_check_lists_every_fault_with_its_line(write, endpoint):
    file = write(
        [{"name": "a", "efect": "read"}, {"name": "b", "secret": "${UNSET}"}, {"name": "c", "url": endpoint.url}]
    )
    faults = midcall("check", file, status=1).stderr.splitlines()
    assert [re.search(r"tools.json:(\d+)", fault)[1] for fault in faults] == ["4", "8", "12"]
    assert all(word in fault for word, fault in zip(("`effect`", "UNSET", "--allow"), faults, strict=True))
    midcall("check", file.with_name("absent.json"), status=2)
    assert endpoint.connections == 0


def test_check_advises_without_failing(write, endpoint):
    careless = {"name": "careless", "url": endpoint.url}
    careful = {**careless, "name": "careful", "description": "Looks", "effect": "read", "secret": "s3cret"}
    said = midcall("check", write([careless, {**careful, "execution": {"timeout_ms": 5000}}]), *ALLOW).stdout
    assert all(word in said for word in ("`effect`", "`description`", "`secret`", "silence"))
    assert "careful" not in said


def serve_variables():
    """Each flag of `serve` with its variable, as the help gives them."""
    entries = re.split(r"\n\s+(?=(?:-\w, )?--\w)", midcall("serve", "--help").stdout)[1:]
    found = {re.search(r"--([\w-]+)", entry)[1]: re.search(r"\[env: (\w+)|$", entry)[1] for entry in entries}
    del found["help"]
    return found


def started(env, folder):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([BINARY, "serve"], env=environment(env), cwd=folder, text=True, **pipes)


def test_every_flag_of_serve_has_a_variable_named_after_it():
    variables = serve_variables()
    assert len(variables) > 10
    assert variables == {flag: "MIDCALL_" + flag.upper().replace("-", "_") for flag in variables}


def test_serve_runs_on_variables_alone_and_takes_an_empty_one_as_unset(write, endpoint, tmp_path):
    certificates.issue(tmp_path)
    endpoint.answers["/hook"] = (429, {})
    with empty_database(tmp_path) as database:
        given = {"LISTEN": "127.0.0.1:0", "EXIT_WITH_STDIN": "1", "DATABASE": database, "API_KEY": "k" * 16}
        given |= {"ADMIN_KEY": "a" * 16, "ENCRYPTION_KEY": ENCRYPTION_KEY}
        least = dict.fromkeys(serve_variables().values(), "") | {f"MIDCALL_{k}": str(v) for k, v in given.items()}
        with started(least, tmp_path) as process:
            printed, said = process.communicate()
            assert (printed.startswith("midcall listening"), process.returncode) == (True, 0), said

        given = {"TOOLS": write({"name": "t"}), "WEBHOOK_URL": f"{endpoint.url}/hook", "WEBHOOK_SECRET": "s3cret"}
        given |= {"RETRY": "never", "ALLOW": "127.0.0.2:1, 127.0.0.1", "LOG_FORMAT": "json", "LOG_INVOCATIONS": "true"}
        given |= {"OTLP_ENDPOINT": endpoint.url, "CA_FILE": "ca.pem", "GRACE_SECONDS": 1, "LOG_LEVEL": "info"}
        with started(least | {f"MIDCALL_{k}": str(v) for k, v in given.items()}, tmp_path) as process:
            Client(process.stdout.readline().split()[-1], "k" * 16).use("t")
            assert json.loads(process.communicate()[1].splitlines()[0])["http_status"] == 429
    assert [signers(request, "s3cret") for request in endpoint.to("/hook")] == [["s3cret"]]
    assert endpoint.to("/v1/traces")


@pytest.mark.parametrize(
    ("flags", "env", "named"),
    [
        (["--proxy", "socks5://user:hunter2@127.0.0.1"], {}, "http://"),
        (["--database", "mysql://user:hunter2@127.0.0.1"], {}, "postgres://"),
        (["--database", "absent/midcall.db"], {}, "absent/midcall.db"),
        (["--ca-file", "/dev/null"], {}, "certificate"),
        (["--otlp-endpoint", "hunter2"], {}, "http://"),
        ([], {"MIDCALL_API_KEY": "hunter2"}, "16"),
        ([], {"MIDCALL_LISTEN": "7400"}, "7400"),
    ],
)
def test_serve_names_a_bad_setting_without_repeating_a_secret(tmp_path, flags, env, named):
    env = {"MIDCALL_DATABASE": str(tmp_path / "midcall.db"), "MIDCALL_LISTEN": "127.0.0.1:0", **env}
    said = midcall("serve", "--exit-with-stdin", *flags, env=env, status=2).stderr
    assert named in said
    assert "hunter2" not in said
