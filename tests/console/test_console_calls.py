"""Finding a call, and reading what happened in it."""

import pytest
from browsing import card, pane, sign_in, tool, visit
from conversation import BRIEF
from playwright.sync_api import expect
from rig import wait_until


@pytest.mark.parametrize(
    ("typed", "found"),
    [("(415) 555-0123", ["called", "rang"]), ("06 12345678", ["dutch"]), ("0123", ["alike", "called", "rang"])],
)
def test_a_callers_calls_are_found_as_the_number_is_typed(page, tenant, typed, found):
    tenant.start_call(id="rang", from_number="+14155550123", to_number="+18005550100")
    tenant.start_call(id="called", from_number="+18005550100", to_number="+14155550123", direction="outbound")
    tenant.start_call(id="alike", from_number="+12125550123")
    tenant.start_call(id="dutch", from_number="+31612345678")
    sign_in(page, tenant)
    expect(page.locator("tbody a")).to_have_text(["+31612345678", "+12125550123", "+14155550123", "+14155550123"])
    page.get_by_label("Number").press_sequentially(typed)
    expect(page.locator("tbody tr")).to_have_count(len(found))
    expect(page.locator("tbody .detail")).to_contain_text(found)
    expect(page.get_by_label("Number")).to_be_focused()


def test_an_early_failure_shows_in_the_list_however_much_went_well_after_it(page, tenant, endpoint):
    tenant.define(tool(endpoint, "find"), tool(endpoint, "book", "write"))
    endpoint.answers["/book"] = (500, {})
    call = tenant.start_call()
    for name in ["book", *["find"] * 6]:
        tenant.invoke(call, name)
    sign_in(page, tenant)
    expect(page.locator("tbody .chips > *")).to_have_text(["book unknown", "2 more", *["find ok"] * 4])


def test_back_returns_to_the_same_place_in_a_list(page, tenant):
    for number in range(25):
        tenant.start_call(from_number=f"+155501{number:02}")
    sign_in(page, tenant)
    last = page.get_by_role("link", name="+15550100")
    last.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    last.click()
    expect(page.get_by_text("No tool used")).to_be_visible()
    page.go_back()
    expect(last).to_be_in_viewport()
    assert page.evaluate("scrollY") == place > 0


def test_a_write_that_was_answered_late_shows_what_the_model_was_told_beside_how_it_ended(page, tenant, endpoint):
    tenant.define(tool(endpoint, "book", "write", **BRIEF))
    release = endpoint.hold("/book", {"number": "A17"})
    call = tenant.start_call()
    tenant.invoke(call, "book")
    sign_in(page, tenant, f"calls/{call}")
    expect(page.locator("summary")).to_contain_text("still listening")
    release.set()
    expect(pane(page, "How it ended")).to_contain_text("A17")
    expect(pane(page, "The model was told")).to_contain_text("may or may not have taken effect")
    expect(pane(page, "The model was told")).not_to_contain_text("A17")


def test_a_cancelled_write_shows_that_the_model_was_told_nothing(page, tenant, endpoint):
    tenant.define(tool(endpoint, "book", "write"))
    endpoint.answers["/book"] = {"number": "A17"}
    call = tenant.start_call()
    booking = tenant.invoke(call, "book", tool_call_id="a")
    tenant.send("POST", f"/v1/calls/{call}/cancel", {"tool_call_id": "a"})
    sign_in(page, tenant, f"calls/{call}?invocation={booking['id']}")
    expect(pane(page, "The model was told")).to_contain_text("Nothing. It was cancelled")
    expect(pane(page, "How it ended")).to_contain_text("A17")


def test_a_refusal_names_its_guard_and_a_confirmation_the_turn_that_followed(page, tenant, endpoint):
    guard = {"after": ["verify"], "confirm": "Shall I book {slot}?"}
    tenant.define(tool(endpoint, "verify"), tool(endpoint, "book", "write", guard=guard))
    call = tenant.start_call()
    refused = tenant.invoke(call, "book", {"slot": "noon"}, turn=1)
    tenant.invoke(call, "verify", turn=2)
    asked = tenant.invoke(call, "book", {"slot": "noon"}, turn=2)
    tenant.invoke(call, "book", {"slot": "noon"}, turn=3)
    sign_in(page, tenant)
    expect(page.locator("tbody .badge")).to_have_text(["book error", "verify ok", "book asked", "book ok"])
    visit(page, f"calls/{call}")
    expect(page.locator(".turn")).to_have_text(["Turn 1", "Turn 2", "Turn 3"])
    expect(card(page, refused).locator(".callout")).to_contain_text("The guard “after” refused")
    expect(card(page, refused).locator(".callout")).to_contain_text("verify")
    expect(card(page, asked).locator("blockquote")).to_have_text("Shall I book noon?")
    page.get_by_role("link", name="The model went ahead in turn 3").click()
    expect(page.locator("details[open] .callout")).to_contain_text(
        "asked in turn 2, and the model went ahead in turn 3"
    )


def test_steps_and_look_ups_stand_under_their_parent(page, tenant, endpoint):
    reconcile = {"tool": "list", "found": "body.bookings.filter(b, b.slot == args.slot)"}
    steps = [{"tool": "book", "arguments": {"slot": "{slot}"}}, {"tool": "notify"}]
    move = {
        "name": "move",
        "parameters": {"type": "object", "properties": {"slot": {"type": "string"}}},
        "steps": steps,
    }
    book = tool(endpoint, "book", "write", reconcile=reconcile)
    tenant.define(tool(endpoint, "list"), book, tool(endpoint, "notify", "write"), move)
    endpoint.answers = {"/book": (500, {}), "/list": {"bookings": [{"slot": "noon", "number": "A17"}]}}
    call = tenant.start_call()
    assert tenant.invoke(call, "move", {"slot": "noon"})["status"] == "ok"
    sign_in(page, tenant, f"calls/{call}")
    expect(page.locator("summary .chips")).to_have_text(
        ["move", "bookstepsettled by a look-up", "listlook-up", "notifystep"]
    )
    parent, step, look_up, _ = (one.bounding_box()["x"] for one in page.locator("details").all())
    assert parent < step < look_up
    booking = card(page, tenant.get("/v1/invocations", name="book")["data"][0])
    expect(booking.locator(".callout")).to_contain_text("A look-up found it")
    expect(booking.locator(".panes")).to_contain_text("A17")


def test_a_tools_figures_time_what_was_sent_and_count_settled_writes_as_they_ended(page, tenant, endpoint):
    tenant.define(tool(endpoint, "book", "write", **BRIEF))
    release = endpoint.hold("/book", {})
    call = tenant.start_call()
    writes = [tenant.invoke(call, "book", {"slot": slot}) for slot in ("nine", "ten")]
    for _ in range(3):
        tenant.invoke(call, "book", {"nonesuch": 1})
    tenant.send("POST", f"/v1/invocations/{writes[0]['id']}/settle", {"status": "error"})
    sign_in(page, tenant, "tools/book")
    expect(page.locator(".readout").first).to_have_text("5uses5failed")
    assert tenant.get("/v1/stats")["tools"][0]["p50_ms"] > 750
    expect(page.locator(".readout").last).not_to_contain_text("0.1 ms")

    release.set()
    wait_until(lambda: len(tenant.get("/v1/invocations", status="ok")["data"]) == 2)
    page.reload()
    expect(page.locator(".readout").first).to_have_text("5uses3failed")
