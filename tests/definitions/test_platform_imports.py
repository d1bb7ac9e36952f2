"""`midcall import vapi`, `retell` and `elevenlabs`: each export is served, and its endpoint gets what it got before."""

import json
import re
from urllib.parse import parse_qsl

import pytest
from manual import example, run_example
from retell.lib import verify as retell_verify
from rig import midcall

DAY = {"type": "object", "properties": {"day": {"type": "string"}}, "required": ["day"]}
CALLER = {"from_number": "+15550100", "to_number": "+15550199"}
IN_EXPORT = "a-secret-in-the-export"
PLATFORMS = ["vapi", "retell", "elevenlabs"]


@pytest.fixture
def run_import(tmp_path):
    def run_import(platform, export, status=0):
        (tmp_path / "export.json").write_text(json.dumps(export))
        done = midcall("import", platform, tmp_path / "export.json", status=status)
        assert IN_EXPORT not in done.stdout + done.stderr
        return done

    return run_import


@pytest.fixture
def imported(run_import, serve):
    """Serves an export. Each variable that is not given holds its own name. `notes` is standard error."""

    def imported(platform, export, **env):
        done = run_import(platform, export)
        names = re.findall(r"\$\{(\w+)\}", done.stdout)
        assert all(name in done.stderr.splitlines()[-1] for name in names)
        server = serve(json.loads(done.stdout), env={name: name for name in names} | env)
        server.notes = done.stderr
        return server

    return imported


def seen_by_model(server):
    tools = server.get(f"/v1/calls/{server.start_call()}/tools")["tools"]
    return {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}


def test_a_vapi_assistant_lends_its_server_to_its_tools(imported, endpoint):
    parameters = DAY | {"required": ["day", "deleted_long_ago"]}
    book = {
        "type": "function",
        "function": {"name": "book", "description": "Book", "parameters": parameters, "strict": True},
        "parameters": [{"key": "caller", "value": "{{ customer.number }}"}],
        "variableExtractionPlan": {"aliases": [{"key": "number", "value": "{{ bookings[0].id }}"}]},
        "messages": [
            {"type": "request-start", "content": 'One moment, {{name | default: "caller"}}.'},
            {"type": "request-response-delayed", "content": "Nearly there.", "timingMilliseconds": 2500},
            {"type": "request-failed", "content": "Sorry."},
        ],
    }
    server_fields = {"url": endpoint.url, "headers": {"x-vapi-secret": IN_EXPORT, "X-Api-Key": IN_EXPORT}}
    model = {"tools": [book, {"type": "endCall"}], "toolIds": ["kept-elsewhere"]}
    server = imported("vapi", {"members": [{"assistant": {"name": "Desk", "model": model, "server": server_fields}}]})
    endpoint.answers["/"] = {"results": [{"toolCallId": "a", "result": '{"bookings":[{"id":"A17"}]}'}]}
    call = server.start_call(**CALLER)
    assert server.invoke(call, "book", {"day": "Mon"}, tool_call_id="a")["status"] == "ok"

    [request] = endpoint.requests
    [use] = request.json()["message"]["toolCallList"]
    assert use["function"] == {"name": "book", "arguments": {"caller": "+15550100", "day": "Mon"}}
    assert [request.headers[name] for name in ("X-Vapi-Secret", "X-Api-Key")] == [
        "VAPI_TOOL_SECRET",
        "VAPI_TOOL_API_KEY",
    ]
    assert server.get(f"/v1/calls/{call}")["vars"] == {"number": "A17"}
    assert seen_by_model(server) == {"book": DAY}
    assert server.get("/v1/tools/book")["execution"]["speak_during"] == {
        "text": "One moment, {{name|caller}}.",
        "later": [{"after_ms": 2500, "text": "Nearly there."}],
    }
    for left_out in ("endCall", "request-failed", "kept-elsewhere"):
        assert left_out in server.notes


def test_a_vapi_request_tool_calls_its_api_directly(imported, endpoint):
    properties = {"id": {"type": "string", "default": ""}, "source": {"type": "string", "value": "phone"}}
    tool = {
        "type": "apiRequest",
        "name": "update",
        "function": {"name": "api_request_tool"},
        "method": "PUT",
        "url": endpoint.url + "/orders/{{ id }}?call={{call.id}}&token=" + IN_EXPORT,
        "headers": {"type": "object", "properties": {"Authorization": {"value": f"Bearer {IN_EXPORT}"}}},
        "body": {"type": "object", "properties": properties, "required": ["id"]},
    }
    imported("vapi", [tool]).use("update", {"id": "a/1"}, id="call-1")
    [request] = endpoint.requests
    assert (request.method, request.target) == ("PUT", "/orders/a%2F1?call=call-1&token=VAPI_TOOL_TOKEN")
    assert request.json() == {"id": "a/1", "source": "phone"}
    assert request.headers["Authorization"] == "Bearer VAPI_TOOL_AUTHORIZATION"


def test_a_retell_agent_s_states_share_and_reuse_names(imported, endpoint):
    book = {"type": "custom", "name": "book", "url": f"{endpoint.url}/book", "parameters": DAY, "timeout_ms": 600_000}
    book |= {"query_params": {"phone": "{{user_number}}", "site": "{{site}}"}}
    other = book | {"url": "{{base}}/other", "args_at_root": False}
    states = [{"name": "first", "tools": [book]}, {"name": "second", "tools": [book, other]}]
    llm = {"general_tools": [{"type": "end_call", "name": "bye"}], "default_dynamic_variables": {"site": "north"}}
    export = {"response_engine": {"type": "retell-llm"}, "retellLlmData": llm | {"states": states}}
    server = imported("retell", export, RETELL_TOOL_URL=endpoint.url)
    assert list(seen_by_model(server)) == ["book", "book_2"]
    for name in ("book", "book_2"):
        server.use(name, {"day": "Mon"}, **CALLER)

    query = "?phone=%2B15550100&site=north"
    assert [request.target for request in endpoint.requests] == [f"/book{query}", f"/other{query}"]
    for request in endpoint.requests:
        assert (request.json()["name"], request.json()["args"]) == ("book", {"day": "Mon"})
        assert retell_verify(request.body.decode(), "RETELL_API_KEY", request.headers["X-Retell-Signature"])


def as_in_the_api(url):
    requester = {"phone": {"type": "string", "dynamic_variable": "system__caller_id"}, "name": {"type": "string"}}
    body = {
        "requester": {"type": "object", "properties": requester, "required": ["name"]},
        "priority": {"type": "integer", "constant_value": 2},
        "tags": {"type": "array", "items": {"type": "string", "enum": None, "constant_value": ""}},
        "unused": {"type": "string", "is_omitted": True},
    }
    return {
        "url": url,
        "method": "POST",
        "path_params_schema": {"desk": {"type": "string", "description": "Which desk"}},
        "query_params_schema": {"properties": {"notify": {"type": "boolean"}}},
        "request_body_schema": {"type": "object", "properties": body, "required": ["requester"]},
        "request_headers": {"Authorization": {"secret_id": "1"}, "X-Site": {"variable_name": "site"}},
    }


def as_in_the_dashboard(url):
    phone = {"id": "phone", "type": "string", "value_type": "dynamic_variable", "dynamic_variable": "system__caller_id"}
    name = {"id": "name", "type": "string", "value_type": "llm_prompt", "constant_value": "stale", "required": True}
    body = [
        {"id": "requester", "type": "object", "properties": [phone, name], "required": True},
        {"id": "priority", "type": "integer", "value_type": "constant", "constant_value": 2},
        {"id": "tags", "type": "array", "items": {"type": "string"}, "required": False},
    ]
    return {
        "url": url,
        "method": "POST",
        "path_params_schema": [{"id": "desk", "type": "string", "description": "Which desk"}],
        "query_params_schema": [{"id": "notify", "type": "boolean"}],
        "request_body_schema": {"id": "body", "type": "object", "properties": body, "required": False},
        "request_headers": [
            {"type": "secret", "name": "Authorization", "secret_id": "1"},
            {"type": "dynamic_variable", "name": "X-Site", "variable_name": "site"},
        ],
    }


@pytest.mark.parametrize("api_schema", [as_in_the_api, as_in_the_dashboard])
def test_an_elevenlabs_tool_keeps_its_fixed_values_from_the_model(imported, endpoint, api_schema):
    tool = {"type": "webhook", "name": "open", "api_schema": api_schema(endpoint.url + "/{desk}/tickets")}
    tool["assignments"] = [{"dynamic_variable": "pin", "value_path": "ticket.pin", "sanitize": True}]
    server = imported("elevenlabs", {"tools": [{"id": "tool_1", "tool_config": tool}]})
    parameters = seen_by_model(server)["open"]
    assert list(parameters["properties"]) == ["desk", "notify", "requester_name", "tags"]
    assert parameters["required"] == ["desk", "requester_name"]

    endpoint.answers["/front/tickets"] = {"ticket": {"id": 7, "pin": "4821"}}
    arguments = {"desk": "front", "notify": True, "requester_name": "Ann", "tags": ["new"]}
    result = server.use("open", arguments, vars={"site": "north"}, **CALLER)
    assert json.loads(result["output"]) == {"ticket": {"id": 7}}
    [request] = endpoint.requests
    assert request.target == "/front/tickets?notify=true"
    assert request.json() == {"priority": 2, "requester": {"name": "Ann", "phone": "+15550100"}, "tags": ["new"]}
    assert (request.headers["Authorization"], request.headers["X-Site"]) == ("ELEVENLABS_TOOL_AUTHORIZATION", "north")


def test_an_elevenlabs_form_and_a_filter_on_its_answer(imported, endpoint):
    api = {"url": endpoint.url, "method": "POST", "request_body_schema": DAY}
    api |= {"content_type": "application/x-www-form-urlencoded", "response_filter": {"mode": "hide_all"}}
    tools = [{"type": "webhook", "name": "book", "api_schema": api}, {"type": "client", "name": "show"}]
    server = imported("elevenlabs", {"conversation_config": {"agent": {"prompt": {"tools": tools}}}})
    endpoint.answers["/"] = {"private": "yes"}
    assert json.loads(server.use("book", {"day": "Mon"})["output"]) == {}
    assert parse_qsl(endpoint.requests[0].body.decode()) == [("day", "Mon")]


def test_an_export_can_read_neither_the_environment_nor_the_tenant_s_secrets(run_import):
    text = "${HOME} {{secrets.crm}}"
    tool = {"type": "custom", "name": "book", "url": f"https://a.example/{text}?a={text}", "headers": {"X-Note": text}}
    tool["parameters"] = {"properties": {"api_key": {"const": IN_EXPORT}}}
    printed = run_import("retell", tool).stdout
    assert re.findall(r"\$\{\w+\}|secrets\.", printed) == ["${RETELL_API_KEY}"]


def fixed(platform, values):
    """An object's schema in which each of these values is fixed, at any depth. None is left to the model."""
    keyword = {"vapi": "value", "elevenlabs": "constant_value"}[platform]

    def member(value):
        return fixed(platform, value) if isinstance(value, dict) else {"type": "string", keyword: value}

    return {"type": "object", "properties": {name: member(value) for name, value in values.items()}}


def exported(platform, url, headers=None, body=None):
    """A POST named `send`, as each platform writes it."""
    headers, body = headers or {}, body or {"type": "object"}
    if platform == "vapi":
        return {"type": "apiRequest", "name": "send", "url": url, "headers": fixed("vapi", headers), "body": body}
    if platform == "retell":
        fields = {"url": url, "headers": headers, "parameters": body, "args_at_root": True}
        return {"type": "custom", "name": "send", **fields}
    api = {"url": url, "request_headers": headers, "request_body_schema": body}
    return {"type": "webhook", "name": "send", "api_schema": api}


def with_constant(platform, name, value):
    keyword = {"vapi": "value", "retell": "const", "elevenlabs": "constant_value"}[platform]
    return {"type": "object", "properties": {name: {keyword: value}}}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_secrets_in_a_url_and_in_headers_move_to_the_environment(imported, endpoint, platform):
    headers = {"X-One": f"bearer {IN_EXPORT}", "X-Two": f"Token {IN_EXPORT}", "Cookie": IN_EXPORT + "{{visit}}"}
    url = f"{endpoint.url}/?code={IN_EXPORT * 2}==&api%5Fkey={IN_EXPORT}&q=code"
    imported(platform, exported(platform, url, headers)).use("send", vars={"visit": "-7"})
    [request] = endpoint.requests
    prefix = f"{platform.upper()}_TOOL"
    assert request.target == f"/?code={prefix}_CODE&api%5Fkey={prefix}_API_KEY&q=code"
    sent = [request.headers[name] for name in headers]
    assert sent == [f"bearer {prefix}_ONE", f"Token {prefix}_TWO", f"{prefix}_COOKIE-7"]


def test_a_long_code_among_query_parameters_is_a_secret_and_a_short_one_is_not(imported, endpoint):
    def tools(name, code):
        retell = exported("retell", endpoint.url) | {"name": name, "query_params": {"code": code}}
        elevenlabs = exported("elevenlabs", endpoint.url) | {"name": name}
        elevenlabs["api_schema"]["query_params_schema"] = fixed("elevenlabs", {"code": code})
        return {"retell": retell, "elevenlabs": elevenlabs}

    for platform in ("retell", "elevenlabs"):
        server = imported(platform, [tools("long", IN_EXPORT * 2)[platform], tools("short", "SPRING")[platform]])
        server.use("long")
        server.use("short")
        sent = [request.target for request in endpoint.requests[-2:]]
        assert sent == [f"/?code={platform.upper()}_TOOL_CODE", "/?code=SPRING"]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_secret_inside_a_constant_becomes_a_hidden_variable(imported, endpoint, platform):
    body = with_constant(platform, "log-in", {"as": [{"api_key": IN_EXPORT, "key": "desk"}]})
    server = imported(platform, exported(platform, endpoint.url, body=body))
    [variable] = re.findall(r"set the variable `(\w+)`", server.notes)
    call = server.start_call(vars={variable: "set-by-the-runtime"})
    server.invoke(call, "send")
    assert endpoint.requests[0].json() == {"log-in": {"as": [{"api_key": "set-by-the-runtime", "key": "desk"}]}}
    assert "set-by-the-runtime" not in json.dumps([server.get(f"/v1/calls/{call}"), server.get("/v1/invocations")])


@pytest.mark.parametrize("platform", ["vapi", "elevenlabs"])
def test_a_fixed_member_of_an_object_is_sent_and_kept_from_the_model(imported, endpoint, platform):
    body = fixed(platform, {"auth": {"password": IN_EXPORT, "site": {"id": "north"}, "user": None}})
    server = imported(platform, exported(platform, endpoint.url, body=body))
    assert list(seen_by_model(server)["send"]["properties"]) == ["auth_user"]
    server.use("send", {"auth_user": "Ann"}, vars={"auth_password": "hunter2"})
    assert endpoint.requests[0].json() == {"auth": {"password": "hunter2", "site": {"id": "north"}, "user": "Ann"}}


@pytest.mark.parametrize("platform", ["vapi", "elevenlabs"])
def test_the_model_repeats_a_fixed_value_in_a_list_unless_it_is_a_secret(imported, endpoint, platform):
    lines = {"type": "array", "items": fixed(platform, {"unit": "box", "token": IN_EXPORT})}
    server = imported(platform, exported(platform, endpoint.url, body={"properties": {"lines": lines}}))
    members = seen_by_model(server)["send"]["properties"]["lines"]["items"]["properties"]
    assert members == {"unit": {"type": "string", "description": "Always box"}, "token": {"type": "string"}}
    assert "left to the model to repeat" in server.notes
    assert "`token` looks like a secret" in server.notes


def test_a_secret_is_not_kept_as_a_default(run_import):
    inner = {"type": "object", "properties": {"password": {"type": "string", "enum": [IN_EXPORT]}}}
    body = {"properties": {"api_key": {"type": "string", "default": IN_EXPORT}, "account": inner}}
    headers = {"Authorization": "Bearer {{pass}}", "X-Crm": "{{crm_token}}"}
    llm = {"general_tools": [exported("retell", "https://a.example", headers, body)]}
    notes = run_import(
        "retell", llm | {"default_dynamic_variables": {"pass": IN_EXPORT, "crm_token": IN_EXPORT}}
    ).stderr
    for name in ("api_key", "password", "pass", "crm_token"):
        assert f"`{name}` looks like a secret" in notes


@pytest.mark.parametrize("platform", ["vapi", "elevenlabs"])
def test_a_form_s_content_type_makes_the_body_a_form(imported, endpoint, platform):
    headers = {"content-type": "application/x-www-form-urlencoded; charset=UTF-8"}
    imported(platform, exported(platform, endpoint.url, headers, DAY)).use("send", {"day": "a b&c"})
    assert parse_qsl(endpoint.requests[0].body.decode()) == [("day", "a b&c")]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_content_type_that_cannot_be_written_is_noted(run_import, platform):
    done = run_import(platform, exported(platform, "https://a.example", {"Content-Type": "multipart/form-data"}, DAY))
    assert "sent as JSON, although its content type is `multipart/form-data`" in done.stderr


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_tool_that_would_send_a_caller_s_words_as_graphql_is_skipped(run_import, platform):
    document = 'query { patient(name: "{{name}}") {id} }'
    in_body = exported(platform, "https://a.example", body=with_constant(platform, "query", document))
    for tool in (in_body, exported(platform, f"https://a.example/?query={document}")):
        assert "could rewrite this GraphQL document" in run_import(platform, tool, status=2).stderr
    run_import(platform, exported(platform, "https://a.example", body=with_constant(platform, "query", "{ a {id} }")))


def test_a_variable_as_a_default_reaches_the_model(imported, endpoint):
    parameters = {"properties": {"phone": {"type": "string", "default": "{{customer.number}}"}}}
    function = {"name": "call_back", "description": "Costs ${PRICE}", "parameters": parameters}
    server = imported("vapi", {"type": "function", "function": function, "server": {"url": endpoint.url}})
    [tool] = server.get(f"/v1/calls/{server.start_call(**CALLER)}/tools")["tools"]
    assert tool["function"]["parameters"]["properties"]["phone"]["description"].endswith("+15550100")


def test_a_vapi_function_may_have_its_own_server(imported, endpoint):
    function = {"name": "book", "serverUrl": f"{endpoint.url}/own", "serverUrlSecret": IN_EXPORT}
    assistant = {
        "serverUrl": f"{endpoint.url}/shared",
        "model": {"tools": [{"type": "function", "function": function}]},
    }
    imported("vapi", assistant).use("book")
    assert [(request.path, request.headers["X-Vapi-Secret"]) for request in endpoint.requests] == [
        ("/own", "VAPI_TOOL_SECRET")
    ]


def test_an_elevenlabs_tool_s_headers_and_system_variables_are_not_lost(imported, endpoint):
    body = {"properties": {"sid": {"type": "string", "dynamic_variable": "system__call_sid"}}}
    api_schema = {"url": endpoint.url, "headers": {"X-Token": IN_EXPORT}, "request_body_schema": body}
    server = imported("elevenlabs", {"type": "webhook", "name": "note", "api_schema": api_schema})
    assert "the platform set `system__call_sid` itself" in server.notes
    server.use("note", vars={"system__call_sid": "CA1"})
    [request] = endpoint.requests
    assert (request.headers["X-Token"], request.json()) == ("ELEVENLABS_TOOL_TOKEN", {"sid": "CA1"})


@pytest.mark.parametrize("host", ["YOUR_HOST", "YOUR-APP.host.example", "api.your-domain.example"])
def test_a_template_s_host_is_not_taken_for_an_address(run_import, host):
    printed = run_import("retell", {"type": "custom", "name": "book", "url": f"https://{host}/book"}).stdout
    assert json.loads(printed)["tools"][0]["url"] == "${RETELL_TOOL_URL}/book"


def test_a_tool_that_would_not_load_is_skipped_with_its_fault(run_import):
    good = {"type": "custom", "name": "good", "url": "https://a.example"}
    done = run_import("retell", [good | {"name": "bad", "method": "FETCH"}, good])
    assert [tool["name"] for tool in json.loads(done.stdout)["tools"]] == ["good"]
    assert "skipped: bad: method" in done.stderr


@pytest.mark.parametrize("export", [{}, [], 7, {"tools": [None, {"type": 3, "function": [], "parameters": 1}]}])
@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_file_without_tools_is_an_error(run_import, platform, export):
    assert "imported 0 of" in run_import(platform, export, status=2).stderr


def test_the_page_s_example(endpoint, tmp_path):
    export = example("importing.md", "json").replace("https://clinic.example", endpoint.url)
    (tmp_path / "assistant.json").write_text(export)
    endpoint.answers["/vapi"] = {"results": [{"result": "9:00 is free"}]}
    assert "9:00 is free" in run_example("importing.md", "sh", {"VAPI_TOOL_SECRET": "a-secret"}, tmp_path)


def posting_to(platform, url):
    return {
        "vapi": {"type": "function", "function": {"name": "send"}, "server": {"url": url}},
        "retell": {"type": "custom", "name": "send", "url": url},
        "elevenlabs": {"type": "webhook", "name": "send", "api_schema": {"url": url, "method": "POST"}},
    }[platform]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_hook_s_url_is_left_out_and_other_urls_stay(run_import, platform):
    uuid = "3f2b8c1e-2a53-48a9-b06c-1234567890ab"
    hooks = [
        "https://hook.eu2.make.com/hidden",
        "https://hooks.zapier.com/hooks/catch/123/hidden/",
        "https://clinic.app.n8n.cloud/webhook/hidden",
        "https://hooks.slack.com/services/T1/B1/hidden",
        "https://hidden.m.pipedream.net",
        "https://script.google.com/macros/s/hidden/exec",
        "https://discord.com/api/webhooks/1/x-hidden0hidden1hidden_y",
        f"https://services.leadconnectorhq.com/hooks/hidden/webhook-trigger/{uuid}",
        f"https://n8n.clinic.example:5678/webhook-test/{uuid}/hidden",
        f"https://mcp.clinic.example/{uuid}/hidden",
    ]
    others = [
        "https://clinic.example/webhooks/check-availability-v2",
        "https://clinic.example/api/webhook/send_2fa_code_by_sms",
        "https://clinic.example/webhook/getAvailableAppointmentSlots",
        f"https://api.mcphersondental.example/v1/locations/{uuid}/slots",
        "https://redhookvet.example/api/v2-check-availability",
        f"https://redhookvet.example/pets/{uuid}",
        "https://hooks.clinic.example/v2/book",
        "https://clinic.example/bases/app0123456789abcdef/rows",
        "https://remake.com/book",
    ]
    done = run_import(platform, [posting_to(platform, url) for url in hooks + others])
    assert "hidden" not in done.stdout + done.stderr
    urls = [tool["url"] for tool in json.loads(done.stdout)["tools"]]
    assert urls[len(hooks) :] == others
    assert len({url for url in urls if re.fullmatch(r"\$\{\w+_HOOK_URL\w*\}", url)}) == len(hooks)


def test_a_hook_whose_host_is_a_variable_keeps_that_apart_from_its_key(run_import):
    done = run_import("retell", posting_to("retell", "https://{{host}}/webhook/3f2b8c1e-2a53-48a9-b06c-1234567890ab"))
    assert json.loads(done.stdout)["tools"][0]["url"] == "${RETELL_TOOL_URL}/webhook/${RETELL_TOOL_HOOK_KEY}"
    assert "no fixed address" in done.stderr


def test_a_long_variable_in_a_hook_s_path_is_no_key(run_import):
    url = "https://clinic.example/webhook/sms/{{callerPhoneNumberE164}}"
    assert json.loads(run_import("retell", posting_to("retell", url)).stdout)["tools"][0]["url"] == url


def test_a_hook_still_gets_its_variables_and_its_query(imported, endpoint):
    key = "0123456789abcdef"
    tool = posting_to("retell", f"{endpoint.url}/hook/{key}/{{{{site}}}}/key/{key}0?via=phone")
    server = imported("retell", tool, RETELL_TOOL_HOOK_URL=f"{endpoint.url}/hook/{key}", RETELL_TOOL_HOOK_KEY=f"{key}0")
    assert server.use("send", vars={"site": "north"})["status"] == "ok"
    assert endpoint.requests[0].target == f"/hook/{key}/north/key/{key}0?via=phone"
    assert key not in json.dumps([server.notes, server.get("/v1/tools"), server.get("/v1/invocations")])
