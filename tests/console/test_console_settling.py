"""Saying what became of a write."""

import pytest
from browsing import button, card, pane, sign_in, tool, visit
from conversation import BRIEF
from playwright.sync_api import expect


@pytest.fixture
def failing(endpoint):
    endpoint.answers["/book"] = (500, {})
    return endpoint


def status_of(tenant, invocation):
    return tenant.get(f"/v1/invocations/{invocation['id']}")["status"]


def settle(tenant, invocation, status):
    tenant.send("POST", f"/v1/invocations/{invocation['id']}/settle", {"status": status})


@pytest.mark.parametrize(("answer", "status"), [("It took effect", "ok"), ("It did not", "error")])
def test_a_click_settles_the_write_that_was_read_whatever_comes_and_goes(page, tenant, failing, answer, status):
    tenant.define(tool(failing, "book", "write"))
    colleagues = tenant.use("book", {"slot": "nine"}, from_number="+15550101")
    read = tenant.use("book", {"slot": "ten"}, from_number="+15550102")
    sign_in(page, tenant)
    page.get_by_role("link", name="To settle 2").click()
    place = button(page.locator("article", has_text="+15550102"), answer).bounding_box()

    newer = tenant.use("book", {"slot": "noon"}, from_number="+15550103")
    settle(tenant, colleagues, "ok")
    expect(page.locator("article .badge")).to_have_text(["ok", "unknown", "unknown"])
    page.mouse.click(place["x"] + 5, place["y"] + 5)
    expect(page.get_by_role("dialog").get_by_role("heading")).to_contain_text("+15550102")
    expect(page.get_by_role("dialog")).to_contain_text("slotten")
    button(page, f"Settle as {status}").click()
    expect(page.get_by_text("1 write to settle")).to_be_visible()
    assert [status_of(tenant, read), status_of(tenant, newer)] == [status, "unknown"]


def test_an_action_with_a_replay_and_a_resend_is_one_question_and_every_view_agrees(page, tenant, failing):
    tenant.define(tool(failing, "book", "write"))
    call = tenant.start_call()
    for turn in (1, 1, 2):
        tenant.invoke(call, "book", turn=turn)
    assert len(failing.to("/book")) == 2
    sign_in(page, tenant, f"calls/{call}")
    expect(page.locator("summary .badge")).to_have_text(["unknown"] * 3)
    expect(button(page, "It took effect")).to_have_count(1)
    visit(page, "unknown")
    expect(page.locator("article")).to_have_count(1)
    button(page, "It took effect").click()
    button(page, "Settle as ok").click()
    expect(page.get_by_text("Nothing to settle").first).to_be_visible()
    visit(page, f"calls/{call}")
    expect(page.locator("summary .badge")).to_have_text(["ok"] * 3)
    visit(page, "calls")
    expect(page.locator("tbody .badge")).to_have_text(["book ok", "book (replayed) ok", "book ok"])


def test_a_resend_that_succeeds_leaves_nothing_to_ask(page, tenant, failing):
    tenant.define(tool(failing, "book", "write"))
    call = tenant.start_call()
    tenant.invoke(call, "book", turn=1)
    sign_in(page, tenant, "unknown")
    expect(button(page, "It took effect")).to_be_visible()
    del failing.answers["/book"]
    tenant.invoke(call, "book", turn=2)
    expect(page.locator("article")).to_contain_text("It was sent again, and that was answered")
    expect(button(page, "It took effect")).to_have_count(0)


def test_a_repeat_in_a_later_call_links_to_the_earlier_one_and_learns_how_it_was_settled(page, tenant, failing):
    shared = {"identity": ["slot"], "undone_by": [], "across_calls": {"by": "{{patient}}", "minutes": 60}}
    tenant.define(tool(failing, "book", "once", **shared))
    for call in ("first", "second"):
        tenant.invoke(tenant.start_call(id=call, vars={"patient": "p1"}), "book", {"slot": "noon"})
    sign_in(page, tenant, "calls/second")
    page.get_by_role("link", name="an action in an earlier call").click()
    expect(page.locator(".heading code")).to_have_text("first")
    button(page, "It took effect").click()
    button(page, "Settle as ok").click()
    expect(page.locator("summary .badge")).to_have_text(["ok"])
    visit(page, "calls")
    expect(page.locator("tbody .badge")).to_have_text(["book (replayed) ok", "book ok"])


def test_denying_a_write_whose_answer_is_awaited_warns_and_leaves_a_record(page, tenant, endpoint):
    tenant.define(tool(endpoint, "book", "write", **BRIEF))
    release = endpoint.hold("/book", {"number": "A17"})
    call = tenant.start_call()
    booking = tenant.invoke(call, "book")
    sign_in(page, tenant, "unknown")
    button(page, "It did not").click()
    expect(page.get_by_role("dialog")).to_contain_text("may still be working on it")
    button(page, "Settle as error").click()
    assert status_of(tenant, booking) == "unknown"
    page.get_by_label("I am sure").check()
    button(page, "Settle as error").click()
    expect(page.locator("article")).to_contain_text("A person said that it did not take effect")

    release.set()
    expect(page.locator("article")).to_contain_text("It took effect after all")
    page.get_by_role("link", name="Show in its call").click()
    expect(card(page, booking)).to_contain_text("It took effect after all, and may have been done twice")
    expect(card(page, booking)).to_contain_text("A person said that it did not take effect")


def test_a_verdict_that_comes_too_late_is_not_taken_for_recorded(page, tenant, failing):
    tenant.define(tool(failing, "book", "write"))
    booking = tenant.use("book")
    sign_in(page, tenant, "unknown")
    button(page, "It did not").click()
    settle(tenant, booking, "ok")
    button(page, "Settle as error").click()
    expect(page.get_by_role("dialog")).to_contain_text("settled meanwhile: it took effect")


def test_a_trial_in_doubt_shows_how_it_was_settled(page, tenant, failing):
    tenant.define(tool(failing, "book", "write"))
    sign_in(page, tenant, "tools/book/try")
    for name in ("Send", "Run it", "It took effect", "Settle as ok"):
        button(page, name).click()
    expect(page.locator("summary .badge")).to_have_text(["ok"])
    expect(pane(page, "The model was told")).to_contain_text("may or may not")
