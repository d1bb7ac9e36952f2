"""Masking leaves ordinary data alone, even where it is spelled as a secret or a sensitive value is."""

import json

import pytest

READ = {"effect": "read"}
BOOKING = {"effect": "once", "identity": ["slot"], "undone_by": []}


def taking(*names, **others):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names} | others}


def setting(**paths):
    return {"response_vars": [{"name": name, "json_path": path} for name, path in paths.items()]}


def output(result):
    return json.loads(result["output"])


def logged(server, result):
    return server.get(f"/v1/invocations/{result['id']}")


@pytest.fixture
def start(serve, endpoint):
    def start(secrets=None, **tools):
        common = {"description": "A tool", "profile": "plain", "execution": {"retry": "never"}}
        listed = [
            {"name": name, **common, **own}
            | ({} if "steps" in own else {"url": endpoint.url + own.get("url", f"/{name}")})
            for name, own in tools.items()
        ]
        return serve({"tools": listed, "secrets": secrets or {}})

    return start


def test_two_sites_that_are_short_keys_are_two_bookings(start, endpoint):
    sites = ["NYC1", "BOS2"]
    hours = {f"hours_{site.lower()}": {**READ, "url": f"/hours?location_key={site}"} for site in sites}
    book = {**BOOKING, "identity": ["slot", "{{site}}"], "url": "/book/{{site}}", "parameters": taking("slot")}
    server = start(find={**READ, **setting(site="site")}, book=book, **hours)
    call = server.start_call()
    for site in sites:
        endpoint.answers |= {"/find": {"site": site}, f"/book/{site}": {"at": site}}
        server.invoke(call, "find")
        assert output(server.invoke(call, "book", {"slot": "9"})) == {"at": site}
        assert len(endpoint.to(f"/book/{site}")) == 1


def test_guards_and_look_ups_read_a_value_that_is_a_short_key(start, endpoint):
    record = {"site": "NYC1", "slot": "9"}
    endpoint.answers |= {"/find": {"all": [record], "barred": ["NYC1"]}, "/book": (500, {})}
    unbarred = {"check": "results.find.exists(r, !(args.site in r.body.barred))", "message": "Barred."}
    server = start(
        find={**READ, "url": "/find?location_key=NYC1"},
        enter={"parameters": taking("site"), "guard": {"rules": [unbarred]}},
        book={
            **BOOKING,
            "parameters": taking("slot", "site"),
            "guard": {"from": {"site": {"tool": "find", "path": "all.*.site"}}},
            "reconcile": {"tool": "find", "found": "body.all.filter(b, b.site == args.site)"},
        },
    )
    call = server.start_call()
    server.invoke(call, "find")
    assert output(server.invoke(call, "enter", {"site": "NYC1"}))["error"]["code"] == "not_allowed"
    assert output(server.invoke(call, "book", record | {"site": "***"}))["error"]["code"] == "not_allowed"
    assert output(server.invoke(call, "book", record)) == record
    assert (endpoint.to("/enter"), [request.json() for request in endpoint.to("/book")]) == ([], [record])


def test_a_number_that_is_a_short_secret_variable_still_matches_an_undo_and_a_rule(start, endpoint):
    endpoint.answers["/book"] = {"number": 482913}
    is_ours = {"check": "results.book.exists(r, string(int(r.body.number)) == args.number)", "message": "Not ours."}
    server = start(
        book={**BOOKING, "parameters": taking("slot"), "undone_by": [{"tool": "cancel", "by": ["number"]}]},
        cancel={"parameters": taking("number"), "guard": {"rules": [is_ours]}},
        view={**READ, "headers": {"X-Booking-Key": "{{booking}}"}},
    )
    call = server.start_call(vars={"booking": "482913"})
    assert output(server.invoke(call, "book", {"slot": "9"})) == {"number": 482913}
    assert server.invoke(call, "cancel", {"number": "482913"})["status"] == "ok"
    server.invoke(call, "book", {"slot": "9"})
    assert len(endpoint.to("/book")) == 2


@pytest.mark.parametrize(
    "credential",
    [
        {"headers": {"X-Clinic": "{{secrets.clinic}}"}},
        {"auth": {"type": "basic", "username": "100234", "password": ""}},
        {"url": "/find?auth=1"},
        {"parameters": taking(token={"const": "USDC"}, max_token={"const": 1}, page_token={"const": "first-page"})},
    ],
)
def test_a_success_keeps_what_is_spelled_as_a_short_secret(start, endpoint, credential):
    answer = {"clinic": 100234, "slot": "/clinics/100234/9", "has_key": 1, "token": "USDC", "page": "first-page"}
    endpoint.answers["/find"] = answer
    find = {**READ, **credential, **setting(clinic="clinic", slot="slot")}
    book = {"request": {"body": {"at": "{{clinic}} {{slot}}"}}}
    server = start({"clinic": "100234"}, find=find, book=book)
    call = server.start_call()
    result = server.invoke(call, "find")
    assert output(result) == output(logged(server, result)) == answer
    server.invoke(call, "book")
    assert endpoint.to("/book")[0].json() == {"at": "100234 /clinics/100234/9"}


def test_a_sensitive_age_spoils_no_line_to_say_nor_the_log_nor_a_later_call(start, endpoint):
    booked, wanted = {"number": 12, "text": "See you on 12 March"}, {"slot": "12 March", "sessions": 12}
    endpoint.answers |= {"/find": {"age": 12}, "/book": booked}
    parameters = taking("slot", sessions={"type": "integer"})
    guard = {"confirm": "Book {slot} for {sessions} sessions?"}
    steps = [{"tool": "book", "arguments": {"slot": "{slot}", "sessions": "{sessions}"}}, {"tool": "find"}]
    server = start(
        find={**READ, "sensitive": ["age"], **setting(age="age")},
        book={**BOOKING, "parameters": parameters, "guard": guard, "across_calls": {"by": "{{patient}}"}},
        both={"parameters": parameters, "steps": steps},
    )
    call = server.start_call(vars={"patient": "7"})
    assert output(logged(server, server.invoke(call, "find"))) == {"age": "***"}
    for tool in ("both", "book"):
        assert output(server.invoke(call, tool, wanted, turn=1))["error"]["say"] == "Book 12 March for 12 sessions?"
    entry = logged(server, server.invoke(call, "book", wanted, turn=2))
    assert (entry["arguments"], output(entry)) == (wanted, booked)
    told = server.invoke(server.start_call(vars={"patient": "7"}), "book", wanted, turn=1)["output"]
    assert "See you on 12 March" in told
    assert "***" not in told
    assert len(endpoint.to("/book")) == 1


@pytest.mark.parametrize("path", ["id", "$..href", "prep.p"])
def test_hide_leaves_html_and_the_json_in_unrelated_strings(start, endpoint, path):
    answer = {"prep": '<p id="x">Do <b>not</b> eat. <a href="/x">More</a></p>', "d": json.dumps({"id": "B7"})}
    endpoint.answers["/find"] = answer
    assert output(start(find={**READ, "response": {"hide": [path]}}).use("find")) == answer


def test_a_header_s_short_or_differently_spelled_value_stays_in_the_body(start, endpoint):
    headers = {"X-CSRF-Token": "Required", "X-Hold-Token": "hold-99887766", "X-Auth": "NO-KNOWN-ALLERGIES"}
    body = {"note": "Fasting: Required", "hold": "hold-99887766", "allergies": "No known allergies"}
    endpoint.answers["/find"] = (200, body, headers)
    result = start(find={**READ, "response": {"headers": list(headers)}}).use("find")
    assert output(result) == {"headers": dict.fromkeys(headers, "***"), "body": body}


def test_a_hidden_key_masks_no_field_of_its_name_and_keeps_no_page_from_the_log(start, endpoint):
    endpoint.answers["/book"] = {"token": "Q117"}
    endpoint.answers["/page"] = (200, b"<html><body>Booked</body></html>", {"Content-Type": "text/html"})
    parameters = taking("slot", token={"const": "apikey-123456789"})
    server = start(
        book={**BOOKING, "parameters": parameters, "across_calls": {"by": "{{patient}}"}, **setting(ticket="token")},
        cancel={"guard": {"confirm": "Cancel ticket {{ticket}}?"}},
        page={"parameters": parameters},
    )
    for _ in range(2):
        call = server.start_call(vars={"patient": "7"})
        assert "Q117" in server.invoke(call, "book", {"slot": "9"}, turn=1)["output"]
        assert output(server.invoke(call, "cancel", turn=1))["error"]["say"] == "Cancel ticket Q117?"
    entry = logged(server, server.use("page"))
    assert (entry["arguments"], entry["response"]) == ({"token": "***"}, "Booked")


def test_a_page_that_names_no_secret_reaches_the_model_of_a_tool_that_sets_one(start, endpoint):
    endpoint.answers["/book"] = (200, b'<html><p id="a">Booked for Tuesday</p></html>', {"Content-Type": "text/html"})
    server = start(book=setting(token="session.id"), view={**READ, "auth": {"type": "bearer", "token": "{{token}}"}})
    assert output(server.use("book")) == {"data": "Booked for Tuesday"}
