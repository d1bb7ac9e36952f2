"""A secret is masked in the less obvious places where an answer echoes it, and what only looks like one stays."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from rig import wait_until

TOKEN = "MARK0token0123456789"
HEX = "9e107d9d372bb6826bd81d3542a419d6"
UUID = "3f2b8c1e-7a4d-4e9b-b1c2-5d6e7f8a9b0c"
CURSOR = "eyJpZCI6IjQ3MTEiLCJkYXkiOiIyMDI3LTAxLTA0In0"
READ = {"effect": "read"}
TEXT = {"Content-Type": "text/plain"}
USES_TOKEN = {**READ, "auth": {"type": "bearer", "token": "{{token}}"}}


def setting(**paths):
    return {"response_vars": [{"name": name, "json_path": path} for name, path in paths.items()]}


def output(result):
    return json.loads(result["output"])


def is_shown(secret, server, result):
    return secret.lower() in repr([result, server.get(f"/v1/invocations/{result['id']}")]).lower()


@pytest.fixture
def start(serve, endpoint):
    """Serves these tools, and `account`, whose credential makes `token` a secret."""

    def start(env=None, **tools):
        common = {"description": "A tool", "profile": "plain", "execution": {"retry": "never"}}
        tools.setdefault("account", USES_TOKEN)
        listed = [{"name": name, "url": f"{endpoint.url}/{name}", **common, **own} for name, own in tools.items()]
        return serve({"tools": listed}, env=env)

    return start


@pytest.mark.parametrize(
    ("name", "value", "key"),
    [
        ("Ocp-Apim-Subscription-Key", "{}", HEX),
        ("X-Functions-Key", "{}", "MARK-aB3_x9Qw7Lk2Zp5Rt8Yv1Nm4Hs6Df0Gj=="),
        ("Location", "/a?key={}&n=2", "AIzaMARK-aB3_x9Qw7Lk2Zp5Rt8Yv1Nm4Hs6Df0"),
        ("Link", "</a?subscription-key={}>; rel=next", UUID),
        ("X-Master-Key", "{}", "MARK.master/key+0123"),
    ],
)
def test_an_apis_key_in_a_header_that_is_passed_on_is_masked(start, endpoint, name, value, key):
    endpoint.answers["/find"] = (200, {"again": key}, {name: value.format(key)})
    server = start(find={**READ, "response": {"headers": [name]}})
    result = server.use("find")
    assert output(result) == {"headers": {name: value.format("***")}, "body": {"again": "***"}}
    assert not is_shown(key, server, result)


def test_a_records_key_in_a_header_stays(start, endpoint):
    keys = ["PROJ-12", UUID, f"scans/2027/{HEX}.pdf", "annual-checkup-for-new-patients-in-2027", HEX, CURSOR]
    headers = dict.fromkeys(("Idempotency-Key", "X-Cache-Key", "X-Partition-Key", "X-Object-Key", "X-Next-Key"), HEX)
    headers |= {"Location": f"/a?page_key={HEX}&code={HEX}"}
    headers["Link"] = ", ".join(f"</a?key={key}>" for key in keys)
    body = {"keys": keys}
    endpoint.answers["/find"] = (200, body, headers)
    result = start(find={**READ, "response": {"headers": list(headers)}}).use("find")
    assert output(result) == {"headers": headers, "body": body}


@pytest.mark.parametrize("name", ["session", "JSESSIONID", "connect.sid", "auth_token"])
@pytest.mark.parametrize("source", ["answer", "definition", "variable"])
def test_a_sessions_cookie_is_masked_alone_and_other_cookies_are_not(start, endpoint, source, name):
    ordinary = {"zone": "America/Los_Angeles", "business_id": UUID, "last_session": "2027-01-04"}
    cookies = [f"{name}={value}" for name, value in (ordinary | {name: TOKEN}).items()]
    fields = {
        "answer": {"response": {"headers": ["Set-Cookie"]}},
        "definition": {"headers": {"Cookie": "; ".join(cookies)}},
        "variable": {"headers": {"Cookie": "{{cookies}}"}},
    }
    set_cookie = {"Set-Cookie": ", ".join(f"{cookie}; Path=/" for cookie in cookies)}
    endpoint.answers["/find"] = (200, ordinary | {"echo": TOKEN}, set_cookie)
    server = start(find={**READ, **fields[source]})
    result = server.use("find", vars={"cookies": "; ".join(cookies)} if source == "variable" else {})
    assert output(result).get("body", output(result)) == ordinary | {"echo": "***"}
    assert not is_shown(TOKEN, server, result)


@pytest.mark.parametrize("path", ["token", "data.access_token"])
@pytest.mark.parametrize("status", [200, 403])
def test_a_token_is_found_however_its_name_is_joined_and_inside_a_string(start, endpoint, path, status):
    server = start(sign_in={**READ, **setting(token=path)})
    for name in ("accessToken", "ACCESS-TOKEN", "access_token"):
        text = f"locked {name}={TOKEN}&n=2"
        for answer in [(status, text.encode(), TEXT), (403, {"errors": [text]}), (403, text)]:
            endpoint.answers["/sign_in"] = answer
            result = server.use("sign_in")
            assert f"locked {name}=***&n=2" in result["output"]
            assert not is_shown(TOKEN, server, result)


@pytest.mark.parametrize(
    ("path", "answer"),
    [
        ("token", f"queueToken=A117&next_page_token={HEX}&nextPageToken={HEX}"),
        ("token", {"note": "Your token: A117", "next": f"/a?page_token={HEX}"}),
        ("session.id", f"Booked, id: 4711, slot_id={UUID}, call_sid={HEX}"),
        ("session.id", {"link": f"/bookings?id={UUID}", "id": UUID}),
        ("token", {"manage": f"/m?token={HEX}", "cancel": f"/c?cancel_token={UUID}", "ref": HEX}),
        ("session.id", {"url": f"/pay?session_id=cs_{HEX}", "checkout": f"cs_{HEX}"}),
        ("token.value", "Paid, value: 1250"),
        ("session.code", "Refused, code: 40412"),
        ("sid", "Booked. The patient's ID: 48213"),
        ("session_id", "Yoga booked. Session ID: 4711"),
        ("token", f"Booked. Cancel at https://clinic.example/c?cancelToken={UUID}"),
    ],
)
def test_data_that_is_named_much_as_a_secret_variable_stays(start, endpoint, path, answer):
    is_text = isinstance(answer, str)
    endpoint.answers["/book"] = (200, answer.encode(), TEXT) if is_text else answer
    assert output(start(book=setting(token=path)).use("book")) == ({"data": answer} if is_text else answer)


def test_a_failure_keeps_the_link_that_the_caller_needs(start, endpoint):
    link = f"https://pay.example/deposit?payment_token={UUID}"
    endpoint.answers["/book"] = (402, {"error": f"Pay at {link} first. accessToken={TOKEN}"})
    assert f"{link} first. accessToken=***" in start(book=setting(token="token")).use("book")["output"]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("session.id", f"id: {TOKEN}"),
        ("session.id", f"sessionId={TOKEN}"),
        ("login.id", f"login_id={TOKEN}"),
        ("code", f"authorization_code={TOKEN}"),
        ("token.value", f"token_value={TOKEN}"),
        ("pin", "pin=4821"),
        ("data.pin", "locked pin=48213377"),
        ("user.passcode", "passcode=8fK2pQ9xLm4T"),
        ("data.ticket", "ticket=ST-8fK2pQ9xLm"),
        ("a.token", "token=k3y9"),
    ],
)
def test_text_loses_a_long_value_of_a_general_name_and_a_short_one_of_a_telling_name(start, endpoint, path, text):
    endpoint.answers["/sign_in"] = (200, text.encode(), TEXT)
    server = start(sign_in=setting(token=path))
    assert output(server.use("sign_in"))["data"].endswith("***")
    endpoint.answers["/sign_in"] = (403, text.encode(), TEXT)
    assert output(server.use("sign_in"))["error"]["message"].endswith("***")


CUT_BY_NAME = {
    "<r><ssn>MARK</ssn><town>Leeds</town></r>": "<r><town>Leeds</town></r>",
    '<?xml version="1.0"?><r><x:ssn a="1"><ssn>MARK</ssn>MARK</x:ssn>A & B</r>': '<?xml version="1.0"?><r>A & B</r>',
    '<n>1</n><ssn value="MARK"/><ssn_known>yes</ssn_known>': "<n>1</n><ssn_known>yes</ssn_known>",
    """<r a="1>2" ssn='MARK' b="2"/>""": '<r a="1>2" b="2"/>',
    "<p>Do <b>not</b> eat. <ssn>MARK</ssn></p>": "<p>Do <b>not</b> eat. </p>",
    "<r><town>Leeds</town><ssn>MARK": "<r><town>Leeds</town>***",
    'Bad record: {"ssn": "MA\\"RK", "town": "Leeds"}': 'Bad record: {"ssn": ***, "town": "Leeds"}',
    "{'town': 'Leeds', 'ssn': 123, 'n': 1}": "{'town': 'Leeds', 'ssn': ***, 'n': 1}",
    "{ 'ssn': 'MARK', 'n': 1 }": "{ 'ssn': ***, 'n': 1 }",
    '{"town":"Leeds","ssn":{"a":"MARK"},"n":': '{"town":"Leeds","ssn":***,"n":',
    '{"town":"Leeds","ssn":{"a":"MARK",': '{"town":"Leeds","ssn":***',
    'Found:\n[{"ssn": [{"a": "]MARK"}]}, {"ssn": []}]\nCode AB12': 'Found:\n[{"ssn": ***}, {"ssn": ***}]\nCode AB12',
    '```json\n{"ssn":{},"code":"AB12"}\n```': '```json\n{"ssn":***,"code":"AB12"}\n```',
    'Deep: {"ssn":' + "[" * 20_000 + "]" * 20_000 + "} AB12": 'Deep: {"ssn":***} AB12',
    "<p>Send <ssn> to us: <ssn>MARK</ssn></p><p>AB12</p>": "<p>Send <ssn> to us: </p><p>AB12</p>",
    '{"town":"Leeds","ssn":"MARK': '{"town":"Leeds","ssn":***',
    '{"d":"{\\"ssn\\":\\"MARK\\"}"': '{"d":"{\\"ssn\\":***',
}


@pytest.mark.parametrize("path", ["$..ssn", "d.ssn"])
def test_hide_cuts_a_field_out_of_xml_or_broken_json_in_a_string(start, endpoint, path):
    server = start(find={**READ, "response": {"hide": [path]}})
    for text, left in CUT_BY_NAME.items():
        endpoint.answers["/find"] = {"d": text}
        assert output(server.use("find")) == {"d": left}
        endpoint.answers["/find"] = json.dumps({"d": text})
        assert json.loads(output(server.use("find"))) == {"d": left}
        endpoint.answers["/find"] = (200, f"<d><![CDATA[{text}]]></d>".encode(), {"Content-Type": "text/xml"})
        assert output(server.use("find")) == {"d": left}
        endpoint.answers["/find"] = (409, {"d": text})
        assert "MARK" not in server.use("find")["output"]


@pytest.mark.parametrize(
    ("path", "cut"),
    [
        ("$..patient['ssn','dob']", "<ssn>1</ssn><dob>2</dob>"),
        ("$..['ssn','dob','absent']", "<ssn>1</ssn><dob>2</dob>"),
        ("$..slots[1:]", ""),
        ("d.r.slots.1", ""),
        ("$..slots[?@.t=='9']", ""),
    ],
)
def test_hide_cuts_from_a_string_only_the_names_that_its_path_ends_in(start, endpoint, path, cut):
    xml = "<r><patient><name>Ann</name><ssn>1</ssn><dob>2</dob></patient><slots><t>9</t></slots><slots/></r>"
    endpoint.answers["/find"] = {"d": xml}
    assert output(start(find={**READ, "response": {"hide": [path]}}).use("find")) == {"d": xml.replace(cut, "")}


def test_hide_leaves_unclosed_tags_and_addresses_in_html(start, endpoint):
    answer = {
        "blank": "<p>Send <email> to us.</p><p>Code AB12</p>",
        "void": '<p>See <link> and <source src="a"> code AB12</p>',
        "letter": "Dear <email>, you are booked.<br/>Code AB12",
        "list": '<li>Text <email> on arrival</li><li><a href="https://pay.example/1">Pay</a></li>',
        "mail": 'From: Ann <ann@x.example><br/><a href="https://pay.example/1">Pay</a>',
    }
    endpoint.answers["/find"] = answer
    hide = ["$..email", "$..link", "$..source", "$..href"]
    assert output(start(find={**READ, "response": {"hide": hide}}).use("find")) == answer


def test_hide_leaves_strings_that_its_paths_do_not_enter_or_that_only_mention_a_name(start, endpoint):
    answer = {
        "other": "<r><id>7</id></r>",
        "broken": '{"id": 7',
        "prose": 'Dear <name>, bring your "name": badge {please}',
        "html": '<div name="a"><title>Fasting</title></div>',
        "xml": "<doctor><age>50</age><surname>Lee</surname><note>name</note></doctor>",
    }
    endpoint.answers["/find"] = answer
    hide = ["id", "d.id", "$..name", "html.title", "$..patient.age"]
    assert output(start(find={**READ, "response": {"hide": hide}}).use("find")) == answer


@pytest.mark.parametrize(
    ("name", "value", "masked_in"),
    [
        ("BOT_TOKEN", f"123:{HEX}", {200, 404}),
        ("CRM_API_KEY", "abcdefgh01234567", {200, 404}),
        ("CRM_API_KEY", "abcdefgh0123456", {404}),
        ("GREENHOUSE_BOARD_TOKEN", "riverside", {404}),
        ("AIRTABLE_BASE_KEY", "appQ7Lk2Zp5Rt8Yv1", {404}),
        ("EVENT_TYPE_KEY", "new-patient-exam-60", {404}),
        ("SHEET_KEY", HEX, {404}),
        ("CHAT_WEBHOOK", f"T01/B02/{HEX}", {404}),
        ("PROJECT_KEY", "HELP", set()),
        ("CLINIC_ID", UUID, set()),
        ("AUTH_REALM", "riverside-dental-leeds", set()),
    ],
)
def test_an_environment_variable_that_may_be_an_id_is_masked_only_in_a_failure(start, endpoint, name, value, masked_in):
    reference = "${" + name + "}"
    for use in [
        {"url": f"{endpoint.url}/{reference}/a"},
        {"url": f"{endpoint.url}/a?k={reference}"},
        {"query_params": [{"key": "k", "value": reference}]},
        {"headers": {"X-Clinic": reference}},
    ]:
        server = start({name: value}, uses={**READ, **use}, echo=READ)
        for status in (200, 404):
            endpoint.answers["/echo"] = (status, {"echo": f"at /{value}/a"})
            assert f"at /{'***' if status in masked_in else value}/a" in server.use("echo")["output"]
        server.stop()


def test_an_id_from_the_environment_is_sent_onward_whole(start, endpoint):
    calendar = "frontdesk@riverside.example"
    endpoint.answers["/find"] = {"organizer": calendar}
    find = {**READ, "url": endpoint.url + "/find?c=${CALENDAR_KEY}", **setting(calendar="organizer")}
    server = start({"CALENDAR_KEY": calendar}, find=find, cancel={"request": {"body": {"calendar": "{{calendar}}"}}})
    call = server.start_call()
    assert output(server.invoke(call, "find")) == {"organizer": calendar}
    server.invoke(call, "cancel")
    assert endpoint.to("/cancel")[0].json() == {"calendar": calendar}


@pytest.mark.parametrize(
    ("name", "path", "echo", "left"),
    [
        ("N8N_WEBHOOK", "/webhook/appointments", "Cannot POST /webhook/appointments", "Cannot POST /***"),
        ("ZAP_HOOK_URL", "/hooks/catch/1/abc", "Cannot POST /hooks/catch/1/abc", "Cannot POST /***"),
        ("FLOW_URL", f"/webhook/{UUID}", f"POST {UUID} is not registered", "POST *** is not registered"),
        (None, f"/hooks/{HEX}", f"Cannot POST /hooks/{HEX}", "Cannot POST /***"),
        ("CRM_HOOK_URL", "/follow-up", "A follow-up needs a referral", "A follow-up needs a referral"),
        ("CRM_HOOK_URL", "/api/v1", "Pay at /api/v1/links/77", "Pay at /api/v1/links/77"),
        ("N8N_WEBHOOK", "/webhook/check_availability_v2", "Use check_availability_v2", "Use check_availability_v2"),
        ("URL_RESET_PASSWORD", "/account/reset-password", "See account/reset-password", "See account/reset-password"),
    ],
)
def test_the_path_of_a_hook_is_masked_only_in_a_failure(start, endpoint, name, path, echo, left):
    url = endpoint.url + path
    server = start({name: url}, tell={"url": "${" + name + "}"}) if name else start(tell={"url": url})
    endpoint.answers[path] = (404, echo.encode(), TEXT)
    result = server.use("tell")
    assert left in result["output"]
    assert is_shown(echo, server, result) == (left == echo)
    endpoint.answers[path] = {"cancel": f"{url}/cancel?id=7"}
    assert output(server.use("tell")) == {"cancel": f"{url}/cancel?id=7"}


def answered_after(change, server, call, endpoint, answer):
    """The result of `slow`, whose request is out while `change` runs."""
    release = endpoint.hold("/slow", answer)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(server.invoke, call, "slow")
        wait_until(lambda: endpoint.to("/slow"))
        change()
        release.set()
        return slow.result()


def test_an_access_token_that_is_issued_while_a_request_is_out_is_masked(start, endpoint):
    tokens, numbers = ["the-first-token", TOKEN], count()
    endpoint.answers["/token"] = lambda _: {"access_token": tokens[next(numbers)]}
    endpoint.answers["/renew"] = lambda request: (200 if TOKEN in request.headers["Authorization"] else 401, {})
    auth = {"type": "oauth2", "token_url": f"{endpoint.url}/token", "client_id": "voice", "client_secret": "s"}
    server = start(slow={**READ, "auth": auth}, renew={**READ, "auth": auth})
    result = answered_after(lambda: server.use("renew"), server, server.start_call(), endpoint, {"valid": tokens})
    assert output(result) == {"valid": ["***", "***"]}
    assert not is_shown(TOKEN, server, result)


@pytest.mark.parametrize("answer", [{"now": TOKEN}, (403, {"now": TOKEN}), (403, f"now {TOKEN}".encode(), TEXT)])
def test_a_secret_variable_that_is_set_while_a_request_is_out_is_masked(start, endpoint, answer):
    endpoint.answers["/sign_in"] = {"token": TOKEN}
    server = start(slow=READ, sign_in={**READ, **setting(token="token")})
    call = server.start_call(vars={"token": "the-first-token"})
    result = answered_after(lambda: server.invoke(call, "sign_in"), server, call, endpoint, answer)
    assert "***" in result["output"]
    assert not is_shown(TOKEN, server, result)


def test_another_variable_still_reads_a_value_that_became_a_secret_meanwhile(start, endpoint):
    server = start(slow={**READ, **setting(number="number")}, cancel={"request": {"body": {"number": "{{number}}"}}})
    call = server.start_call()

    def make_secret():
        server.send("PATCH", f"/v1/calls/{call}", {"vars": {"token": UUID}})

    answered_after(make_secret, server, call, endpoint, {"number": UUID})
    server.invoke(call, "cancel")
    assert endpoint.to("/cancel")[0].json() == {"number": UUID}


@pytest.mark.parametrize(("token", "shown"), [(TOKEN, "***"), ("NYC1", "nyc1")])
def test_a_secret_whose_letter_case_found_changes_stays_masked(start, endpoint, token, shown):
    endpoint.answers |= {"/book": (500, {}), "/account": {"all": [{"by": token, "town": "Leeds"}]}}
    found = "body.all.map(b, {'by': b.by.lowerAscii(), 'town': b.town.upperAscii()})"
    book = {"effect": "once", "identity": [], "undone_by": [], "reconcile": {"tool": "account", "found": found}}
    assert output(start(book=book).use("book", vars={"token": token})) == {"by": shown, "town": "LEEDS"}
