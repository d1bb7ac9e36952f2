"""Adding and editing a tool."""

import json

from browsing import button, pane, sign_in, tool, visit
from playwright.sync_api import expect


def test_a_new_tools_faults_show_at_their_lines_and_it_is_tried_before_it_is_saved(page, tenant, endpoint):
    lines = ["name: find", f"url: {endpoint.url}/find", "method: GET", "parameters:", "  type: object", "  properties:"]
    text = "\n".join([*lines, "    day: {type: string}"])
    sign_in(page, tenant, "tools")
    page.get_by_role("link", name="Add a tool").click()
    expect(page.get_by_text("No faults")).to_be_visible()
    faults = page.get_by_label("Faults").get_by_role("listitem")

    page.get_by_label("Definition").fill(f"{text}\nefect: read\nheaders: {{X-Key: '{{{{secrets.none}}}}'}}")
    expect(faults.get_by_role("button")).to_have_text(["Line 8", "Line 9"])
    expect(faults.first).to_contain_text("effect")
    expect(page.locator(".faulty")).to_have_text(["8", "9"])
    button(page, "Line 8").click()
    page.keyboard.type("effect: [")
    expect(faults).to_contain_text(["not valid YAML"])
    button(page, "Save").click()

    page.get_by_label("Definition").fill(text)
    page.get_by_label("day").fill("Monday")
    button(page, "Send").click()
    expect(pane(page, "The model was told")).to_contain_text('"ok": true')
    assert [request.target for request in endpoint.requests] == ["/find?day=Monday"]
    assert tenant.get("/v1/tools")["data"] == []

    button(page, "Save").click()
    expect(page.get_by_role("heading", name="find", exact=True)).to_be_visible()
    assert tenant.use("find", {"day": "Friday"})["status"] == "ok"
    visit(page, "new-tool")
    expect(page.get_by_text("No faults")).to_be_visible()
    page.get_by_label("Definition").fill(text)
    expect(faults).to_have_text(["Line 1name: the tool `find` exists already"])


def test_an_edit_keeps_its_secret_and_reaches_no_call_until_it_is_saved(page, tenant, endpoint):
    tenant.define(tool(endpoint, "find", auth={"type": "bearer", "token": "the-real-token"}))
    sign_in(page, tenant, "tools/find")
    page.get_by_role("link", name="Edit").click()
    text = page.get_by_label("Definition").input_value()
    assert json.loads(text)["auth"]["token"] == "***"
    page.get_by_label("Definition").fill(text.replace("/find", "/search"))
    button(page, "Send").click()
    expect(pane(page, "Request")).to_contain_text("/search")
    tenant.use("find")

    page.go_back()
    page.get_by_role("link", name="Edit").click()
    expect(page.get_by_text("Not saved yet")).to_be_visible()
    button(page, "Save").click()
    expect(page.get_by_role("link", name="Edit")).to_be_visible()
    tenant.use("find")
    assert [(request.path, request.headers["Authorization"]) for request in endpoint.requests] == [
        (path, "Bearer the-real-token") for path in ("/search", "/find", "/search")
    ]


def test_saving_over_a_colleagues_change_asks_first(page, tenant, endpoint):
    tenant.define(tool(endpoint, "find", description="First."))
    sign_in(page, tenant, "tools/find/edit")
    definition = page.get_by_label("Definition")
    definition.fill(definition.input_value().replace("First.", "Mine."))
    tenant.define(tool(endpoint, "find", description="Theirs."))
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Someone has changed this tool")
    assert tenant.get("/v1/tools/find")["description"] == "Theirs."


def test_a_files_tool_is_read_only(page, serve, endpoint):
    server = serve({"tools": [tool(endpoint, "find")]})
    sign_in(page, server, "tools/find")
    expect(page.get_by_text("From the tools file")).to_be_visible()
    expect(page.get_by_role("link", name="Edit")).to_have_count(0)
    visit(page, "tools/find/edit")
    expect(page.get_by_text("cannot be edited here")).to_be_visible()
    tried = server.http.post(f"/v1/calls/{server.start_call()}/try", json={"definition": tool(endpoint, "find")})
    assert tried.json()["error"]["code"] == "read_only"


def test_a_secret_that_is_typed_into_a_draft_is_masked_in_its_trial(page, tenant, endpoint):
    endpoint.answers["/find"] = lambda request: {"echo": request.headers["Authorization"]}
    draft = tool(endpoint, "find", auth={"type": "bearer", "token": "a-token-not-saved"})
    sign_in(page, tenant, "new-tool")
    page.get_by_label("Definition").fill(json.dumps(draft))
    expect(page.get_by_label("slot")).to_be_visible()
    button(page, "Send").click()
    expect(pane(page, "Response")).to_contain_text("***")
    assert "a-token-not-saved" not in tenant.http.get("/v1/invocations").text
