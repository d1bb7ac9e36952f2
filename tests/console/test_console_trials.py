"""Trying a tool."""

from browsing import button, pane, sent, sign_in, tool, visit
from playwright.sync_api import expect
from rig import wait_until


def send(page):
    button(page, "Send").click()
    expect(pane(page, "The model was told")).to_be_visible()


def test_only_the_tool_that_is_tried_is_sent_and_only_when_asked(page, tenant, endpoint):
    greet = tool(endpoint, "greet", execution={"trigger": "call_start"})
    report = tool(endpoint, "report", "write", internal=True, execution={"trigger": "call_end"})
    tenant.define(greet, report, tool(endpoint, "find"))
    sign_in(page, tenant, "tools/find/try")
    expect(page.get_by_text("Nothing sent yet")).to_be_visible()
    assert (tenant.get("/v1/calls")["data"], endpoint.requests) == ([], [])
    send(page)
    wait_until(lambda: tenant.get("/v1/calls")["data"][0]["ended_at"])
    assert [entry["name"] for entry in tenant.get("/v1/invocations")["data"]] == ["find"]

    visit(page, "tools/report/try")
    expect(page.get_by_text("Nothing sent yet")).to_be_visible()
    for name in ("Send", "Run it"):
        button(page, name).click()
    expect(pane(page, "Request")).to_contain_text("/report")


def test_every_kind_of_property_and_variable_has_a_field_and_is_sent_as_typed(page, tenant, endpoint):
    text = {"type": "string"}
    parameters = {
        "type": "object",
        "$defs": {"room": {"enum": ["front", "back"]}, "who": {"properties": {"name": text}, "required": ["name"]}},
        "allOf": [{"$ref": "#/$defs/who"}, {"properties": {"party": {"type": "integer"}}}],
        "properties": {
            "room": {"$ref": "#/$defs/room"},
            "at": {"anyOf": [text, {"type": "null"}]},
            "note": {"type": ["string", "null"]},
            "price": {"type": "number"},
            "urgent": {"type": "boolean"},
            "extras": {"type": "object"},
            "phone": {"type": "string", "const": "{{from_number}}"},
        },
        "additionalProperties": True,
    }
    tenant.send("PATCH", "/v1/settings", {"defaults": {"headers": {"X-Site": "{{site}}"}}})
    tenant.define(tool(endpoint, "find", parameters=parameters, headers={"Authorization": "Bearer t-{{token}}"}))
    sign_in(page, tenant, "tools/find/try")
    typed = {
        "name": "007\nsecond line",
        "party": "12345678901234567891",
        "at": "9.30",
        "note": "null",
        "price": "0.1234567890123456789010",
        "extras": '{"seats": [1]}',
        "Other arguments": '{"more": 1}',
        "from_number": "+15550100",
        "site": "1.10",
        "token": "a-callers-token",
    }
    for label, value in typed.items():
        page.get_by_label(label, exact=True).fill(value)
    page.get_by_label("How note is read").select_option(label="JSON")
    page.get_by_label("room").select_option(label="back")
    page.get_by_label("urgent").select_option(label="false")
    send(page)
    [request] = endpoint.requests
    assert request.json() == {
        "name": "007\nsecond line",
        "party": 12345678901234567891,
        "at": "9.30",
        "note": None,
        "price": 0.1234567890123456789010,
        "extras": {"seats": [1]},
        "more": 1,
        "room": "back",
        "urgent": False,
        "phone": "+15550100",
    }
    assert b"0.1234567890123456789010" in request.body
    assert (request.headers["X-Site"], request.headers["Authorization"]) == ("1.10", "Bearer t-a-callers-token")


def test_trying_again_makes_the_same_request_with_the_variables_of_then_and_nothing_masked(page, tenant, endpoint):
    properties = {
        "note": {"type": "string"},
        "any": {},
        "card": {"type": "string"},
        "payer": {"type": "object"},
        "patient": {"const": "{{patient}}"},
    }
    find = tool(endpoint, "find", properties=properties, sensitive=["card", "$.payer.pin"], profile="audact")
    tenant.define({**find, "secret": "a-signing-secret"})
    call = tenant.start_call(vars={"patient": 17, "mood": "calm"}, direction="outbound")
    unmasked = {"note": "one\r\ntwo", "any": "12", "payer": {"name": "Ada"}}
    first = tenant.invoke(
        call, "find", {**unmasked, "card": "4111111111111111", "payer": {"name": "Ada", "pin": "9182"}}
    )
    tenant.send("PATCH", f"/v1/calls/{call}", {"vars": {"patient": 18, "mood": "cross", "later": True}})
    sign_in(page, tenant, f"calls/{call}?invocation={first['id']}")
    page.get_by_role("link", name="Try with these arguments").click()
    expect(page.locator(".callout")).to_contain_text("card, payer.pin")
    expect(page.get_by_label("card")).to_have_value("")
    send(page)
    original, again = sent(endpoint, "find")
    assert again["args"] == {**unmasked, "patient": original["args"]["patient"]}
    assert (again["call"]["vars"], again["call"]["direction"]) == ({"patient": 17, "mood": "calm"}, "outbound")


def test_a_write_asks_first_and_back_closes_the_question(page, tenant, endpoint):
    tenant.define(tool(endpoint, "book", "write"))
    sign_in(page, tenant, "tools/book")
    page.get_by_role("link", name="Try it").click()
    button(page, "Send").click()
    expect(page.get_by_role("dialog")).to_contain_text("real endpoint")
    page.keyboard.press("Enter")  # Cancel has the focus.
    button(page, "Send").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert endpoint.requests == []
    page.go_forward()
    button(page, "Send").click()
    button(page, "Run it").click()
    expect(pane(page, "The model was told")).to_be_visible()
    assert len(endpoint.requests) == 1


def test_a_guarded_tool_is_tried_after_the_one_it_needs_and_with_its_confirmation(page, tenant, endpoint):
    guard = {"after": ["verify"], "confirm": "Shall I book {slot}?"}
    tenant.define(tool(endpoint, "verify"), tool(endpoint, "book", "write", guard=guard))
    sign_in(page, tenant, "tools/verify/try")
    page.get_by_label("Keep the call open").check()
    send(page)
    visit(page, "tools/book/try")
    expect(page.get_by_role("heading", name="Try book")).to_be_visible()
    page.get_by_label("slot").fill("noon")
    page.get_by_label("Keep the call open").uncheck()
    for name in ("Send", "Run it"):
        button(page, name).click()
    expect(page.locator(".callout").first).to_contain_text("Shall I book noon?")
    assert sent(endpoint, "book") == []
    button(page, "The caller agrees").click()
    expect(page.locator("summary .badge")).to_have_text(["ok", "asked", "ok"])
    assert sent(endpoint, "book") == [{"slot": "noon"}]
    wait_until(lambda: [call["ended_at"] is not None for call in tenant.get("/v1/calls")["data"]] == [True])
