"""What an answer holds of secrets and sensitive values is masked, by whatever way the answer comes."""

import json
import re
from itertools import count
from xml.sax.saxutils import escape

import pytest
from rig import wait_until
from stores import stored_bytes

TOKEN, PIN = "MARK-token", "MARK-pin"
SIGNED_IN = {"token": TOKEN, "link": f"/account?session={TOKEN}"}
SETS_TOKEN = {"response_vars": [{"name": "token", "json_path": "token"}]}


def marks(*values):
    return set(re.findall(r"MARK-[a-z]+", repr(values)))


def taking(*names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}}


@pytest.fixture
def start(serve, endpoint):
    """Serves these tools, and `account`, whose credential makes `token` a secret."""

    def start(**tools):
        tools["account"] = {"effect": "read", "parameters": taking("note")}
        tools["account"]["headers"] = {"Authorization": "Bearer {{token}}"}
        common = {"description": "A tool", "profile": "plain", "execution": {"retry": "never"}}
        listed = [{"name": name, "url": f"{endpoint.url}/{name}", **common, **own} for name, own in tools.items()]
        return serve({"tools": listed, "webhooks": [{"url": f"{endpoint.url}/events"}]})

    return start


def logged(server, endpoint):
    """The marks in the log, the store and the events."""
    entries = server.get("/v1/invocations")
    wait_until(lambda: not server.get("/v1/deliveries", status="pending")["data"])
    return marks(entries, stored_bytes(server.database), [request.body for request in endpoint.to("/events")])


def sent_token(endpoint):
    return endpoint.to("/account")[-1].headers["Authorization"].removeprefix("Bearer ")


def test_a_prefetched_token_is_sent_and_never_shown(start, endpoint):
    endpoint.answers |= {"/find": {"ids": ["a"]}, "/sign_in": SIGNED_IN}
    server = start(
        find={"effect": "read", "prefetch": [{"tool": "sign_in", "argument": "id", "each": "ids.*"}]},
        sign_in={"effect": "read", "parameters": taking("id"), **SETS_TOKEN},
    )
    call = server.start_call()
    server.invoke(call, "find")
    wait_until(lambda: server.get("/v1/invocations", name="sign_in")["data"])
    result = server.invoke(call, "sign_in", {"id": "a"})
    server.invoke(call, "account")
    assert result["prefetched"]
    assert sent_token(endpoint) == TOKEN
    assert marks(result) == logged(server, endpoint) == set()


def booking(**fields):
    reconcile = {"tool": "bookings", "found": "body.all.filter(b, b.slot == args.slot)"}
    once = {"effect": "once", "identity": ["slot"], "undone_by": []}
    return {**once, "parameters": taking("slot"), "reconcile": reconcile, **fields}


@pytest.mark.parametrize("sensitive", ["pin", "door.pin"])
@pytest.mark.parametrize(("status", "slot", "ending"), [(200, "9", "ok"), (200, "8", "unknown"), (409, "9", "unknown")])
def test_an_actions_paths_count_in_its_look_up(start, endpoint, sensitive, status, slot, ending):
    record = {"slot": slot, "door": {"pin": PIN}, **SIGNED_IN}
    endpoint.answers |= {"/book": (500, {}), "/bookings": (status, {"all": [record]})}
    server = start(book=booking(sensitive=[sensitive], **SETS_TOKEN), bookings={"effect": "read", "internal": True})
    call = server.start_call()
    result = server.invoke(call, "book", {"slot": "9"})
    assert result["status"] == ending
    if ending == "ok":
        server.invoke(call, "account")
        assert (marks(result), sent_token(endpoint)) == ({PIN}, TOKEN)
    assert "door" in server.get("/v1/invocations", name="bookings")["data"][0]["response"]
    assert logged(server, endpoint) == set()


def test_a_look_ups_token_is_not_in_the_result_that_it_finds(start, endpoint):
    endpoint.answers |= {"/book": (500, {}), "/bookings": {"token": TOKEN, "all": [{"slot": "9", **SIGNED_IN}]}}
    server = start(book=booking(), bookings={"effect": "read", "internal": True, **SETS_TOKEN})
    result = server.use("book", {"slot": "9"})
    assert result["status"] == "ok"
    assert marks(result) == logged(server, endpoint) == set()


@pytest.mark.parametrize(
    ("answer", "fields"),
    [
        ({"bad": True, **SIGNED_IN}, {"response": {"fail_when": [{"path": "bad"}]}}),
        ((403, SIGNED_IN), {}),
        ((500, SIGNED_IN), {"effect": "write"}),
        ({"token": TOKEN + "x" * 20_000}, {"response": {"fail_when": [{"path": "id", "absent": True}]}}),
        ([SIGNED_IN, {"token": "MARK-other"}], {"response_vars": [{"name": "token", "json_path": "*.token"}]}),
    ],
)
def test_a_token_that_sets_no_variable_is_masked_too(start, endpoint, answer, fields):
    endpoint.answers["/sign_in"] = answer
    server = start(sign_in={"effect": "read", **SETS_TOKEN, **fields})
    call = server.start_call()
    result = server.invoke(call, "sign_in")
    assert "***" in result["output"]
    assert server.invoke(call, "account")["error"]["code"] == "missing_variable"
    assert marks(result) == logged(server, endpoint) == set()


@pytest.mark.parametrize("status", ["ok", "error"])
def test_what_a_person_settles_with_is_masked_as_an_answer_is(start, endpoint, status):
    endpoint.answers["/pay"] = (500, {})
    server = start(pay={"sensitive": ["pin"], **SETS_TOKEN}, note={"effect": "read", "parameters": taking("text")})
    call = server.start_call()
    settled = {"status": status, "output": {"pin": PIN, "remark": f"the pin is {PIN}", **SIGNED_IN}}
    server.send("POST", f"/v1/invocations/{server.invoke(call, 'pay')['id']}/settle", settled)
    assert TOKEN not in marks(server.invoke(call, "note", {"text": PIN}))
    assert server.invoke(call, "account")["status"] == status
    assert logged(server, endpoint) == set()


@pytest.mark.parametrize("inner", [f"<p><ssn>{PIN}</ssn></p>", f'<p ssn="{PIN}"/>', f"<n>1</n><ssn>{PIN}</ssn>"])
def test_xml_inside_a_string_is_searched_for_sensitive_values(start, endpoint, inner):
    answers = {
        "in_json": {"d": inner},
        "escaped": (200, f"<string>{escape(inner)}</string>".encode(), {"Content-Type": "text/xml"}),
        "in_cdata": (200, f"<string><![CDATA[{inner}]]></string>".encode(), {"Content-Type": "text/xml"}),
        "twice": {"d": json.dumps({"xml": inner})},
    }
    endpoint.answers |= {f"/{name}": answer for name, answer in answers.items()}
    server = start(**{name: {"effect": "read", "sensitive": ["ssn"]} for name in answers})
    assert all(PIN in server.use(name)["output"] for name in answers)
    assert logged(server, endpoint) == set()


def test_earlier_access_tokens_are_masked_after_a_renewal(start, endpoint):
    tokens, numbers = ["MARK-first", "MARK-second", "MARK-third"], count()

    def orders(request):
        used = tokens.index(request.headers["Authorization"].removeprefix("Bearer "))
        return (200, {"tokens": tokens}) if used == 2 else (401, {"revoked": tokens[: used + 1]})

    endpoint.answers["/orders"] = orders
    endpoint.answers["/token"] = lambda _: {"access_token": tokens[next(numbers)], "expires_in": 1}
    auth = {"type": "oauth2", "token_url": f"{endpoint.url}/token", "client_id": "voice", "client_secret": "s"}
    server, results = start(orders={"effect": "read", "auth": auth}), []
    wait_until(lambda: results.append(server.use("orders")) or results[-1]["status"] == "ok")
    assert marks(results) == logged(server, endpoint) == set()


@pytest.mark.parametrize("set_by", ["answer", "runtime"])
def test_a_token_that_has_been_replaced_stays_masked(start, endpoint, set_by):
    server = start(sign_in={"effect": "read", **SETS_TOKEN})
    call = server.start_call()
    for token in ("MARK-former", TOKEN):
        if set_by == "answer":
            endpoint.answers["/sign_in"] = {"token": token}
            server.invoke(call, "sign_in")
        else:
            server.send("PATCH", f"/v1/calls/{call}", {"vars": {"token": token}})
    server.restart()
    endpoint.answers["/account"] = {"revoked": "MARK-former"}
    assert server.invoke(call, "account")["output"] == '{"revoked":"***"}'
    assert sent_token(endpoint) == TOKEN


@pytest.mark.parametrize("status", [200, 403])
@pytest.mark.parametrize(
    ("body", "still_shown"),
    [
        (f"error=locked&token={TOKEN}&link=%2Fa%3Fs%3D{TOKEN}", "error=locked"),
        (f"Locked. Token: {TOKEN}.", "Locked."),
        ("Invalid token: expired", "Invalid token: expired"),
        (json.dumps(SIGNED_IN)[:-1], ""),
        (f"<b>Warning</b> {json.dumps(SIGNED_IN)}", ""),
        (f"<answer><token>{TOKEN}</token>", ""),
    ],
)
def test_a_token_in_an_answer_that_no_path_can_read_is_not_shown(start, endpoint, status, body, still_shown):
    endpoint.answers["/sign_in"] = (status, body.encode(), {"Content-Type": "text/html"})
    server = start(sign_in={"effect": "read", **SETS_TOKEN})
    result = server.use("sign_in")
    assert still_shown in result["output"]
    assert marks(result) == logged(server, endpoint) == set()


def test_a_credential_in_a_header_that_is_passed_on_is_masked(start, endpoint):
    long = "MARK-long-0123456789"
    ordinary = {
        "X-Next-Token": "page-two-of-3",
        "X-Auth-Status": "valid",
        "Link": "</a?after_token=abcdefgh>; rel=next",
    }
    secret = {"X-Nextcloud-Token": long, "Set-Cookie": "s=MARK-cookie; Path=/", "X-Auth": TOKEN}
    secret["Location"] = "/a?access_token=MARK-url&sig=2&n=2"
    endpoint.answers["/list"] = (200, {"again": long, "state": "valid"}, ordinary | secret)
    server = start(list={"effect": "read", "response": {"headers": [*ordinary, *secret]}})
    masked = dict.fromkeys(secret, "***") | {"Location": "/a?access_token=***&sig=***&n=2"}
    expected = {"headers": ordinary | masked, "body": {"again": "***", "state": "valid"}}
    assert json.loads(server.use("list")["output"]) == expected
    assert logged(server, endpoint) == set()


@pytest.mark.parametrize("key", ["k3y9", "482913", "admin"])
def test_a_short_credential_is_masked_as_a_whole_word_of_a_failure(start, endpoint, key):
    refused = {"fail_when": [{"path": "refused", "equals": key}]}
    server = start(list={"effect": "read", "headers": {"X-Api-Key": key}, "response": refused})
    for answer in [
        (401, f"Wrong for bob: {key}. See {key}-17".encode()),
        (401, {"error": f"Wrong for bob: {key}. See {key}-17"}),
        (200, {"refused": key, "error": f"Wrong for bob: {key}. See {key}-17"}),
    ]:
        endpoint.answers["/list"] = answer
        result = server.use("list")
        entry = server.get(f"/v1/invocations/{result['id']}")
        assert result["status"] == "error"
        for text in (result["output"], entry["output"], entry["response"]):
            assert f"Wrong for bob: ***. See {key}-17" in text


@pytest.mark.parametrize("path", ["d.pin", "$..pin"])
@pytest.mark.parametrize("status", [200, 409])
def test_hide_looks_inside_a_string(start, endpoint, path, status):
    inner = {"pin": PIN, "town": "Leeds", "notes": json.dumps(["a"])}
    endpoint.answers["/find"] = (status, {"d": json.dumps(inner), "untouched": '{ "a": 1 }'})
    result = start(find={"effect": "read", "response": {"hide": [path]}}).use("find")
    assert "Leeds" in result["output"]
    assert marks(result) == set()
    if status == 200:
        shown = json.loads(result["output"])
        assert (json.loads(shown["d"]), shown["untouched"]) == ({"town": "Leeds", "notes": '["a"]'}, '{ "a": 1 }')


@pytest.mark.parametrize(
    "answer",
    [
        json.dumps({"pin": PIN, "town": "Leeds"}),
        {"a": [1, {"b": json.dumps({"c": json.dumps([{"pin": PIN, "town": "Leeds"}])})}]},
        {"d": json.dumps(json.dumps({"pin": PIN, "town": "Leeds"}))},
        {"d": json.dumps({"e": json.dumps(json.dumps({"pin": PIN, "town": "Leeds"}))})},
    ],
)
def test_hide_looks_inside_any_wrapping(start, endpoint, answer):
    endpoint.answers["/find"] = answer
    result = start(find={"effect": "read", "response": {"hide": ["$..pin"]}}).use("find")
    assert "Leeds" in result["output"]
    assert marks(result) == set()


def test_json_that_was_serialised_twice_stays_so_and_loses_what_is_hidden_or_sensitive(start, endpoint):
    def twice(**fields):
        return json.dumps(json.dumps(fields, separators=(",", ":")))

    endpoint.answers["/find"] = {"d": twice(pin=PIN, ssn="MARK-ssn")}
    server = start(find={"effect": "read", "sensitive": ["ssn", "pin"], "response": {"hide": ["d.pin"]}})
    assert json.loads(server.use("find")["output"]) == {"d": twice(ssn="MARK-ssn")}
    assert logged(server, endpoint) == set()


def test_a_look_ups_hide_looks_inside_a_string(start, endpoint):
    record = {"slot": "9", "d": json.dumps({"pin": PIN, "town": "Leeds"})}
    endpoint.answers |= {"/book": (500, {}), "/bookings": {"all": [record]}}
    server = start(book=booking(), bookings={"effect": "read", "internal": True, "response": {"hide": ["all.*.d.pin"]}})
    assert json.loads(server.use("book", {"slot": "9"})["output"]) == {"slot": "9", "d": '{"town":"Leeds"}'}


@pytest.mark.parametrize("status", ["ok", "error"])
def test_what_a_person_settles_with_loses_what_is_hidden_or_secret(start, endpoint, status):
    endpoint.answers["/pay"] = (500, {})
    server = start(pay={"response": {"hide": ["$..pin"]}, "response_vars": [{"name": "pin", "json_path": "pin"}]})
    call = server.start_call(vars={"token": TOKEN})
    settled = {"status": status, "output": {"pin": PIN, "d": json.dumps({"pin": PIN}), "town": f"Leeds {TOKEN}"}}
    server.send("POST", f"/v1/invocations/{server.invoke(call, 'pay', tool_call_id='a')['id']}/settle", settled)
    told = server.invoke(call, "account")["meanwhile"][0]["output"]
    assert "Leeds" in told
    assert marks(told) == set()
    assert server.get(f"/v1/calls/{call}")["vars"].get("pin") == (PIN if status == "ok" else None)


def test_a_general_secret_path_neither_misleads_a_look_up_nor_masks_other_ids(start, endpoint):
    first, second = {"id": "MARK-first", "slot": "9"}, {"id": "MARK-second", "slot": "9", "doctor": {"id": "dr-lee"}}
    endpoint.answers |= {"/book": first, "/bookings": {"all": [first, second]}}
    sets_id = {"response_vars": [{"name": "token", "json_path": "id"}]}
    book = booking(identity=["name"], parameters=taking("slot", "name"), **sets_id)
    server = start(book=book, bookings={"effect": "read", "internal": True})
    call = server.start_call()
    server.invoke(call, "book", {"slot": "9", "name": "Ann"})
    endpoint.answers["/book"] = (500, {})
    result = server.invoke(call, "book", {"slot": "9", "name": "Bob"})
    server.invoke(call, "account")
    assert (json.loads(result["output"]), sent_token(endpoint)) == (second | {"id": "***"}, "MARK-second")
    assert marks(result) == logged(server, endpoint) == set()
