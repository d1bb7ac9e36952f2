"""The console's main paths, in Chromium against the real binary."""

import re

import httpx
import pytest
from browsing import button, pane, sign_in, visit
from playwright.sync_api import expect
from rig import wait_until

MARKUP = '<img src=x onerror="window.ran = true"><script>window.ran = true</script>'
SECTIONS = ["calls", "log", "tools", "unknown", "events"]
# Links within a sentence are as tall as its line, and a table's link covers its row.
SMALL_CONTROLS = """() => [...document.querySelectorAll("a:not(p a), button, input, select, textarea, summary")]
  .map((control) => control.closest(".tick, tr") ?? control)
  .filter((control) => control.checkVisibility() && Math.min(control.offsetWidth, control.offsetHeight) < 44)
  .map((control) => control.outerHTML.slice(0, 100))"""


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
    return serve({"tools": tools, "webhooks": [hook]})


def test_a_wrong_key_is_refused_and_signing_out_forgets_the_right_one(page, server):
    sign_in(page, server, key="not-the-key")
    expect(page.get_by_role("alert")).to_contain_text("does not know that key")
    sign_in(page, server, key=server.send("POST", "/v1/keys", {"scope": "run"})["api_key"])
    expect(page.get_by_role("alert")).to_contain_text("needs a `manage` key")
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
        visit(page, address)
        page.reload()
        expect(page.locator("main")).to_contain_text("<img src=x")
        page.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))")
        assert page.evaluate(SMALL_CONTROLS) == [], address
        assert page.locator("main img, main script").count() == 0
        assert page.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, 375], address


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
    expect(page.locator("tbody a")).to_have_text(["nonesuch"])
    page.reload()
    expect(page.get_by_label("Status")).to_have_value("error")
    expect(page.locator("tbody a")).to_have_text(["nonesuch"])


def test_a_delivery_that_is_still_retried_is_found_as_failing_and_a_double_click_resends_one(page, server, endpoint):
    server.use("find")
    wait_until(lambda: server.get("/v1/deliveries", status="delivered")["data"])
    endpoint.answers["/events"] = (401, {})
    server.use("find")
    sign_in(page, server, "events")
    expect(page.locator("summary")).to_have_count(2)
    page.get_by_label("Status").select_option(label="Failing")
    expect(page.locator("summary .badge")).to_have_text(["failing"])
    page.locator("summary").click()
    expect(page.locator(".callout")).to_contain_text("secret")
    del endpoint.answers["/events"]
    button(page, "Resend").click()
    expect(page.get_by_text("Nothing matches")).to_be_visible()

    page.get_by_label("Status").select_option(label="Delivered")
    page.locator("summary").last.click()
    with page.expect_response("**/resend"):
        button(page, "Resend").dblclick(delay=100)
    expect(page.locator("summary").last).to_contain_text("2 attempts")
    with page.expect_response("**/deliveries?*"):
        pass
    assert server.get("/v1/deliveries")["data"][-1]["attempts"] == 2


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
