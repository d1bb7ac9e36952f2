"""The console in Chromium, against the real binary."""

import os
import re
import shutil

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright
from rig import PATIENCE, wait_until

OPERATOR_KEY = "an-operators-key-for-the-tests"
MARKUP = '<img src=x onerror="window.ran = true"><script>window.ran = true</script>'
SECTIONS = ["calls", "log", "tools", "unknown", "events"]
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])


@pytest.fixture
def page(browser):
    """Fails the test if a script throws or the page breaks its own security policy."""
    faults = []
    page = browser.new_page()
    page.on("pageerror", faults.append)
    page.on("console", lambda note: re.search("Security Policy|Trusted", note.text) and faults.append(note.text))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def server(serve, endpoint):
    properties = {
        "name": {"type": "string", "description": MARKUP},
        "party": {"type": "integer"},
        "room": {"enum": ["front", "back"]},
        "urgent": {"type": "boolean"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "phone": {"type": "string", "const": "{{from_number|withheld}}"},
    }
    common = {"description": MARKUP, "parameters": {"type": "object", "properties": properties}, "args_only": True}
    tools = [
        {"name": "find", "url": f"{endpoint.url}/find", "effect": "read", **common},
        {"name": "book", "url": f"{endpoint.url}/book", "effect": "write", **common},
    ]
    tools[0]["response_vars"] = [{"name": "found", "json_path": "who"}]
    hook = {"url": f"{endpoint.url}/events", "secret": "an-event-secret", "profile": "audact"}
    return serve({"tools": tools, "webhooks": [hook]}, env={"MIDCALL_ADMIN_KEY": OPERATOR_KEY})


def sign_in(page, server, address="calls", key=None):
    page.goto(f"{server.url}/console#/{address}")
    page.get_by_label("API key").fill(key or server.key)
    page.keyboard.press("Enter")


def pane(page, title):
    return page.locator(".pane", has=page.get_by_role("heading", name=title))


def test_a_wrong_key_is_refused_and_signing_out_forgets_the_right_one(page, server):
    sign_in(page, server, key="not-the-key")
    expect(page.get_by_role("alert")).to_contain_text("does not know that key")
    sign_in(page, server)
    expect(page.get_by_text("No calls yet")).to_be_visible()
    assert page.context.cookies() == []
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()
    assert server.key not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")


def test_a_call_appears_as_it_happens_and_its_timeline_tells_the_whole_story(page, server, endpoint):
    answers = iter([(503, {}), {"who": "Ada", "id": 12345678901234567891}])
    endpoint.answers["/find"] = lambda _: next(answers)
    sign_in(page, server)
    expect(page.get_by_text("No calls yet")).to_be_visible()
    call = server.start_call(id="sip:call.1", from_number="+15550100")
    expect(page.get_by_role("row", name="+15550100")).to_contain_text("None")
    server.invoke(call, "find", {"party": "5"})
    expect(page.get_by_role("row", name="+15550100")).to_contain_text("find ok")

    page.get_by_role("link", name="+15550100").press("Enter")
    page.locator("summary").press("Enter")
    expect(pane(page, "The model gave")).to_contain_text('"party": "5"')
    expect(pane(page, "Arguments as sent")).to_contain_text('"party": 5')
    expect(pane(page, "Request")).to_contain_text(f"POST {endpoint.url}/find")
    expect(pane(page, "Response")).to_contain_text("12345678901234567891")
    expect(pane(page, "The model was told")).to_contain_text('"who": "Ada"')
    expect(pane(page, "Variables set")).to_have_text("Variables setfoundAda")
    expect(page.locator(".outcome")).to_have_text(["503", "200"])

    server.invoke(call, "nonesuch")
    expect(page.get_by_text("What to do:")).to_be_visible()
    expect(page.locator("summary").first).to_be_focused()
    expect(pane(page, "Response").first).to_contain_text("Ada")


def test_others_text_stays_text_and_fits_a_phone(page, server, endpoint):
    long = MARKUP + "x" * 100
    endpoint.answers = {"/find": {"who": long}, "/book": (500, long), "/events": (500, long)}
    call = server.start_call(from_number=MARKUP, vars={"note": long}, metadata={MARKUP: long})
    for name in ["find", "book", MARKUP]:
        server.invoke(call, name, {"name": long})
    page.set_viewport_size({"width": 375, "height": 700})
    sign_in(page, server)
    expect(page.get_by_role("heading", name="Calls")).to_be_visible()
    for address in [*SECTIONS, f"calls/{call}", "tools/find", "tools/find/try"]:
        page.goto(f"{server.url}/console#/{address}")
        page.reload()
        expect(page.locator("main")).to_contain_text("<img src=x")
        page.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))")
        assert page.locator("main img, main script").count() == 0
        assert page.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, 375], address


@pytest.mark.parametrize(("button", "status"), [("It took effect", "ok"), ("It did not", "error")])
def test_a_person_settles_an_unknown_write(page, server, endpoint, button, status):
    endpoint.answers["/book"] = (500, {})
    result = server.invoke(server.start_call(), "book")
    sign_in(page, server)
    page.get_by_role("link", name="To settle 1").click()
    page.get_by_role("button", name=button).click()
    page.get_by_role("button", name=f"Settle as {status}").click()
    expect(page.get_by_text("Nothing to settle")).to_be_visible()
    entry = server.get(f"/v1/invocations/{result['id']}")
    assert (entry["status"], entry["settled_by"]) == (status, "person")


def test_the_form_sends_typed_arguments_and_leaves_one_ended_call(page, server, endpoint):
    sign_in(page, server, "tools/find/try")
    page.get_by_label("name").fill("007")
    page.get_by_label("party").fill("12345678901234567891")
    page.get_by_label("room").select_option(label="back")
    page.get_by_label("urgent").select_option(label="false")
    page.get_by_label("tags").fill('["a"]')
    page.get_by_label("from_number").fill("+15550100")
    page.get_by_role("button", name="Send").click()
    expect(pane(page, "The model was told")).to_contain_text('"ok": true')
    sent = {"name": "007", "party": 12345678901234567891, "room": "back", "urgent": False, "tags": ["a"]}
    assert [request.json() for request in endpoint.to("/find")] == [{**sent, "phone": "+15550100"}]
    assert [call["ended_at"] is not None for call in server.get("/v1/calls")["data"]] == [True]

    page.get_by_role("link", name="Try with these arguments").click()
    expect(page.get_by_text("Nothing sent yet")).to_be_visible()
    expect(page.get_by_label("party")).to_have_value("12345678901234567891")
    expect(page.get_by_label("from_number")).to_have_value("+15550100")


def test_trying_a_write_asks_first(page, server, endpoint):
    sign_in(page, server, "tools/book/try")
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("dialog")).to_contain_text("real endpoint")
    page.keyboard.press("Enter")  # Cancel has the focus.
    page.get_by_role("button", name="Send").click()
    assert endpoint.to("/book") == []
    page.get_by_role("button", name="Run it").click()
    expect(pane(page, "The model was told")).to_be_visible()
    assert len(endpoint.to("/book")) == 1


def test_a_tools_charts_show_its_volume_and_error_rate(page, server):
    call = server.start_call()
    for party in [1, 2, 3, "many"]:
        server.invoke(call, "find", {"party": party})
    sign_in(page, server, "tools")
    expect(page.get_by_role("row", name="find")).to_contain_text("25%")
    page.get_by_role("link", name="find").click()
    expect(page.locator(".readout")).to_have_text(["4uses1failed", "25%", re.compile(r"\d m?sp50.*\d m?sp95")])
    page.get_by_role("group", name="Volume").focus()
    for _ in range(3):
        page.keyboard.press("ArrowLeft")
    expect(page.locator(".readout").first).to_have_text("0uses0failed")


def test_the_log_is_filtered_and_paged(page, server):
    call = server.start_call()
    server.invoke(call, "nonesuch")
    for _ in range(26):
        server.invoke(call, "find")
    wait_until(lambda: len(server.get("/v1/invocations")["data"]) == 27)
    sign_in(page, server, "log")
    page.get_by_role("link", name="Older").click()
    expect(page.locator("tbody a")).to_have_text(["find", "nonesuch"])
    page.get_by_label("Status").select_option("error")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("tbody a")).to_have_text(["nonesuch"])


def test_a_failing_delivery_says_what_to_do_and_a_delivered_one_is_resent(page, server, endpoint):
    endpoint.answers["/events"] = (401, {})
    server.invoke(server.start_call(), "find")
    sign_in(page, server, "events")
    page.locator("summary").click()
    expect(page.locator(".callout")).to_contain_text("secret")
    del endpoint.answers["/events"]
    page.get_by_role("button", name="Resend").click()
    expect(page.locator("summary")).to_contain_text("delivered")
    before = len(endpoint.to("/events"))
    page.get_by_role("button", name="Resend").click()
    wait_until(lambda: len(endpoint.to("/events")) > before)


def test_the_operator_picks_a_tenant(page, server):
    operator = {"Authorization": f"Bearer {OPERATOR_KEY}"}
    key = server.http.post("/v1/tenants", json={"name": "Second"}, headers=operator).json()["api_key"]
    server.http.post("/v1/calls", json={"id": "theirs"}, headers={"Authorization": f"Bearer {key}"})
    server.start_call(id="ours")
    sign_in(page, server, key=OPERATOR_KEY)
    expect(page.locator("tbody .detail")).to_have_text(["ours"])
    page.get_by_label("Tenant").select_option(label="Second")
    expect(page.locator("tbody .detail")).to_have_text(["theirs"])


def test_a_server_that_is_away_is_reported_until_it_returns(page, server):
    sign_in(page, server)
    expect(page.get_by_text("No calls yet")).to_be_visible()
    server.kill()
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    server.restart()
    expect(page.get_by_text("did not answer")).to_be_hidden()


def test_a_page_of_another_origin_can_neither_use_the_api_nor_frame_the_console(browser, server, endpoint):
    page = browser.new_page()
    page.goto(endpoint.url)
    post = (
        "([url, options]) => fetch(url, {method: 'POST', body: '{}', ...options}).then(() => 'sent', () => 'refused')"
    )
    with_key = {"headers": {"Authorization": f"Bearer {server.key}"}}
    assert page.evaluate(post, [f"{server.url}/v1/calls", with_key]) == "refused"
    assert page.evaluate(post, [f"{server.url}/v1/calls", {"mode": "no-cors", "credentials": "include"}]) == "sent"
    page.close()
    assert server.get("/v1/calls")["data"] == []
    policy = httpx.get(f"{server.url}/console", trust_env=False).headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in policy
