"""`midcall apply`, against a running server."""

import json
import uuid
from urllib.parse import parse_qsl, urlsplit

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from manual import example, run_example
from rig import ADMIN_KEY, midcall, refusal


@pytest.fixture
def apply(tenant, tmp_path):
    def apply(content, *flags, status=0, **env):
        file = tmp_path / "tools.yaml"
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        return midcall(
            "apply", file, "--url", tenant.url, *flags, status=status, env={"MIDCALL_API_KEY": tenant.key, **env}
        )

    return apply


def tool(name, url="https://clinic.example", **fields):
    return {"name": name, "url": url, **fields}


def offered(tenant, **call):
    return [one["function"]["name"] for one in tenant.get(f"/v1/calls/{tenant.start_call(**call)}/tools")["tools"]]


def test_twenty_tenants_are_set_up_from_the_page_s_one_file(platform, endpoint, tmp_path):
    (tmp_path / "clinic.yaml").write_text(example("apply.md", "yaml"))
    (tmp_path / "tenants").mkdir()
    tenants = [platform.new_tenant() for _ in range(20)]
    for number, tenant in enumerate(tenants):
        lines = f"CLINIC_URL={endpoint.url}/{number}/\nCLINIC_KEY=key-of-clinic-{number}\n"
        (tmp_path / "tenants" / f"{tenant.id}.env").write_text(lines)

    env = {"MIDCALL_URL": platform.url, "MIDCALL_ADMIN_KEY": ADMIN_KEY}
    assert run_example("apply.md", "sh", env, tmp_path).count("added tool find_slots\n") == 20
    assert run_example("apply.md", "sh", env, tmp_path) == ""
    assert {tenant.use("find_slots", agent="front_desk")["status"] for tenant in tenants} == {"ok"}
    sent = [(request.path, request.headers["X-Api-Key"]) for request in endpoint.requests]
    assert sent == [(f"/{number}/slots", f"key-of-clinic-{number}") for number in range(20)]
    assert "key-of-clinic" not in json.dumps([tenants[0].get("/v1/tools"), tenants[0].get("/v1/settings")])


def test_what_the_file_lacks_is_removed_and_a_dry_run_only_says_so(apply, tenant, endpoint):
    book = tool("book", endpoint.url)
    first = [tool("find"), book | {"auth": {"type": "bearer", "token": "an-old-token"}}, tool("old"), tool("hours")]
    apply({"tools": first, "agents": {"desk": {"tools": ["old"]}}, "retention_days": 7})
    second = {"tools": [tool("new"), tool("hours"), book, tool("find")]}
    changes = [
        "changed settings: retention_days",
        "added tool new",
        "moved tool hours",
        "changed tool book: auth",
        "moved tool find",
        "removed tool old",
        "removed agent desk",
    ]
    assert apply(second, "--dry-run").stdout.splitlines() == changes
    assert offered(tenant) == ["find", "book", "old", "hours"]

    assert apply(second).stdout.splitlines() == changes
    assert offered(tenant) == ["new", "hours", "book", "find"]
    assert (tenant.get("/v1/agents")["data"], tenant.get("/v1/settings")["retention_days"]) == ([], 30)
    tenant.use("book")
    assert "Authorization" not in endpoint.requests[0].headers


@pytest.mark.parametrize("dry_run", ["true", "false"])
@pytest.mark.parametrize(
    "fault",
    [
        {"tools": [tool("good"), tool("bad", "not a url")]},
        {"tools": [tool("good"), tool("good")]},
        {"tools": [tool("good", secret="***")]},
        {"tools": [tool("good", headers={"X-Home": "${HOME}"})]},
        {"tools": [tool("good", effect="once", identity=[], undone_by=["kept"])]},
        {"tools": [tool("good")], "agents": {"desk": {"tools": ["kept"]}}},
        {"tools": [tool("good")], "agents": {"not a name": {"tools": []}}},
        {"tools": [tool("good")], "tenant_id": str(uuid.UUID(int=7))},
        {},
    ],
)
def test_one_fault_changes_nothing(tenant, fault, dry_run):
    tenant.define(tool("kept"))
    response = tenant.http.put("/v1/definitions", json=fault | {"retention_days": 7}, params={"dry_run": dry_run})
    assert refusal(response)[0] in (400, 409)
    assert (offered(tenant), tenant.get("/v1/settings")["retention_days"]) == (["kept"], 30)


def test_values_are_sent_as_a_served_file_would_send_them(apply, serve, tenant, endpoint, tmp_path):
    content = """
name: find
description: Costs ${price}
method: GET
url: ${BASE}/${FOLDER}/list?token=${TOKEN}
headers: {X-Pin: 007, X-Note: "${TOKEN}"}
"""
    env = {"BASE": f"{endpoint.url}/v1/", "FOLDER": "a/b?{c}#", "TOKEN": "a+b&c=d e$f", "price": "not read"}
    lines = "".join(f"export {name}='{value}'\r\n" for name, value in env.items())
    (tmp_path / "saved.env").write_bytes(f"\ufeff# As Windows saves it\r\n{lines}".encode())
    apply(content, "--env-file", tmp_path / "saved.env", TOKEN="the file's wins")
    for client in (tenant, serve(tmp_path / "tools.yaml", env=env)):
        client.use("find")

    applied, served = [(one.target, one.headers["X-Pin"], one.headers["X-Note"]) for one in endpoint.requests]
    assert applied == served
    assert parse_qsl(urlsplit(applied[0]).query) == [("token", env["TOKEN"])]
    assert tenant.get("/v1/tools/find")["description"] == "Costs ${price}"


def test_a_replaced_secret_goes_on_signing_and_is_never_printed(apply, tenant, endpoint):
    content = [tool("book", endpoint.url, secret="${SECRET}")]
    apply(content, SECRET="the-first-secret")
    assert apply(content, SECRET="the-second-secret").stdout == "changed tool book: secret\n"
    assert apply(content, SECRET="the-second-secret").stdout == ""
    tenant.use("book")
    assert endpoint.requests[0].headers["Midcall-Signature"].count("v1=") == 2


def test_event_endpoints_keep_their_ids_and_change_only_if_the_file_has_the_list(apply, tenant):
    def ids():
        return [webhook["id"] for webhook in tenant.get("/v1/webhooks")["data"]]

    apply({"tools": [], "webhooks": [{"url": "https://clinic.example/events"}]})
    [first] = ids()
    apply({"tools": [], "webhooks": [{"url": "https://clinic.example/events", "statuses": ["unknown"]}]})
    apply({"tools": [], "webhooks": [{"url": "https://clinic.example/corrected"}]})
    apply({"tools": []})
    assert ids() == [first]
    assert apply({"tools": [], "webhooks": []}).stdout == f"removed webhook {first}\n"


def test_an_env_file_s_values_are_sent_as_they_were_typed(apply, tenant, endpoint, tmp_path):
    meant = {
        "#abcdef": "#abcdef",
        "ab#cd # a comment that costs $5": "ab#cd",
        "O'Neil": "O'Neil",
        "ab'cd'ef": "ab'cd'ef",
        "D'Arcy": "D'Arcy",
        '{"a":1}': '{"a":1}',
        " abc==\u00a0": "abc==",
        r"'DOM\nick ${B}' # it's literal": r"DOM\nick ${B}",
        r'''"O'Neil \"pa\$s\" \\"''': 'O\'Neil "pa$s" \\',
    }
    (tmp_path / "typed.env").write_text("".join(f"K{at}={typed}\n" for at, typed in enumerate(meant)))
    headers = {f"X-{at}": f"${{K{at}}}" for at in range(len(meant))}
    apply([tool("find", endpoint.url, headers=headers)], "--env-file", tmp_path / "typed.env", K3="the shell's")
    tenant.use("find")
    assert [endpoint.requests[0].headers[name] for name in headers] == list(meant.values())


def test_a_pem_key_may_be_quoted_over_several_lines_or_as_in_json(apply, tenant, endpoint, tmp_path):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    endpoint.answers["/token"] = {"access_token": "an-access-token"}
    auth = {"type": "jwt_bearer", "token_url": f"{endpoint.url}/token", "issuer": "${WHO}", "private_key": "${KEY}"}
    for at, typed in enumerate([f"'{pem}'", f'"{pem}"'.replace("\n", "\r\n"), json.dumps(pem)]):
        (tmp_path / "key.env").write_text(f"KEY={typed}\nWHO=agent-{at}\n")
        apply([tool("find", endpoint.url, auth=auth)], "--env-file", tmp_path / "key.env")
        assert tenant.use("find")["status"] == "ok"
    assert len(endpoint.to("/token")) == 3


def test_a_value_that_could_mean_two_things_is_refused_by_its_line(apply, tmp_path):
    for typed, cause in [
        ("${B}-hidden", "`$`"),
        ('"hidden${NOPE}"', "`$`"),
        ("hidden$word", "`$`"),
        (r"hidden\nick", "backslash"),
        (r'"hidden\nick"', "backslash"),
        ("“hidden”", "curly"),
        ("\u2018hidden words\u2019", "curly"),
        ("hidden words", "space"),
        (" #hidden", "comment"),
        ('hidden"', "stray quote"),
        ("'hidden'more", "follows the closing quote"),
        ('"hidden', "not closed"),
        ("'hidden\nL=1\n# the clinics'", "not closed"),
    ]:
        (tmp_path / "bad.env").write_text(f"# A=$1\nB='two\nlines'\n\nK={typed}\n")
        said = apply([], "--env-file", tmp_path / "bad.env", status=2, B="the shell's").stderr
        assert "bad.env:5: " in said
        assert cause in said
        assert "hidden" not in said


def test_each_mistake_is_named(apply, tmp_path):
    (tmp_path / "bad.env").write_text("A=1\nKEY: value\nB=2\n")
    assert "bad.env:2: this is not" in apply([], "--env-file", tmp_path / "bad.env", status=2).stderr
    assert "tools.yaml:2: url: the environment variable UNSET" in apply("name: a\nurl: ${UNSET}", status=2).stderr
    assert "MIDCALL_API_KEY is not set" in apply([], status=2, MIDCALL_API_KEY=None).stderr
    assert "answered 401" in apply([], status=2, MIDCALL_API_KEY="not-the-key").stderr
