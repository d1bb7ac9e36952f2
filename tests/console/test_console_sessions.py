"""Whose data a tab shows, and what it says when it can show none."""

import signal
import time

from browsing import enter_key, sign_in, tool, visit
from playwright.sync_api import expect
from rig import ADMIN_KEY


def open_in_new_tab(page, link, key):
    tab = page.context.new_page()
    tab.goto(link.evaluate("(link) => link.href"))
    enter_key(tab, key)
    return tab


def test_an_operators_link_opens_the_same_tenant_and_a_deleted_one_says_so(page, platform):
    bakery, other = platform.new_tenant(name="Bakery"), platform.new_tenant(name="Garage")
    bakery.start_call(id="same-id", from_number="+15550101")
    other.start_call(id="same-id", from_number="+15550102")
    sign_in(page, platform, key=ADMIN_KEY)
    page.get_by_label("Tenant").select_option(label="Bakery")
    link = page.get_by_role("link", name="+15550101")
    stranger = open_in_new_tab(page, link, other.key)
    expect(stranger.get_by_role("heading")).to_have_text("This link is for another tenant")
    tab = open_in_new_tab(page, link, ADMIN_KEY)
    expect(tab.get_by_role("heading", level=1)).to_have_text("+15550101")
    expect(tab.locator(".tenant :checked")).to_have_text("Bakery")

    platform.operator.send("DELETE", f"/v1/tenants/{bakery.id}")
    for _ in ("as it happens", "after a reload"):
        expect(tab.get_by_text("There is no such tenant")).to_be_visible()
        expect(tab.locator(".tenant :checked")).to_have_text("No such tenant")
        tab.reload()
    tab.get_by_label("Tenant").select_option(label="Garage")
    expect(tab.locator("tbody a")).to_have_text(["+15550102"])


def test_an_open_console_takes_nothing_from_the_limit_that_calls_need(page, platform, tenant, endpoint):
    tenant.define(tool(endpoint, "find"))
    for _ in range(25):
        tenant.use("find")
    platform.operator.send("PATCH", f"/v1/tenants/{tenant.id}", {"limits": {"per_second": 1}})
    asked = []
    page.on("request", lambda request: "/v1/" in request.url and asked.append(request.url))
    sign_in(page, tenant)
    expect(page.locator("tbody .badge")).to_have_count(25)
    for _ in range(3):
        time.sleep(1)
        with page.expect_response("**/v1/activity*"):
            page.evaluate("dispatchEvent(new Event('refresh'))")
        tenant.start_call()
    assert len(asked) < 25


def test_a_missing_tool_or_call_says_so_under_its_heading_until_it_is_there(page, tenant, endpoint):
    sign_in(page, tenant, "calls/later")
    expect(page.get_by_role("heading")).to_have_text(["Call", "There is no such call."])
    tenant.start_call(id="later", from_number="+15550100")
    expect(page.get_by_role("heading", level=1)).to_have_text("+15550100")
    for address, title in [("tools/find", "find"), ("tools/find/edit", "Edit find"), ("tools/find/try", "Try find")]:
        visit(page, address)
        expect(page.get_by_role("heading")).to_have_text([title, "There is no such tool."])
    tenant.define(tool(endpoint, "find"))
    expect(page.get_by_label("slot")).to_be_visible()


def test_a_server_that_is_paused_or_away_is_reported_until_it_returns(page, serve, endpoint):
    server = serve({"tools": [], "webhooks": [{"url": endpoint.url, "secret": "an-event-secret", "profile": "audact"}]})
    sign_in(page, server)
    expect(page.get_by_text("No calls yet")).to_be_visible()
    server.process.send_signal(signal.SIGSTOP)
    visit(page, "log")
    expect(page.get_by_role("status")).to_have_text("Loading…")
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    server.process.send_signal(signal.SIGCONT)
    expect(page.get_by_text("No invocations yet")).to_be_visible()

    server.kill()
    expect(page.get_by_role("alert")).to_contain_text("may be out of date")
    visit(page, "events")
    expect(page.get_by_role("heading", name="Events")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    server.restart()
    expect(page.get_by_text("No deliveries yet")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_revoked_key_signs_out_a_page_that_is_not_polling(page, tenant, endpoint):
    tenant.define(tool(endpoint, "find"))
    key = tenant.send("POST", "/v1/keys", {"scope": "manage"})
    sign_in(page, tenant, "tools/find/try", key["api_key"])
    expect(page.get_by_label("slot")).to_be_visible()
    tenant.send("DELETE", f"/v1/keys/{key['id']}")
    expect(page.get_by_role("alert")).to_contain_text("no longer works")
    enter_key(page, tenant.key)
    expect(page.get_by_role("heading", name="Try find")).to_be_visible()
