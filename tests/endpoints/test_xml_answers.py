"""Paths, guards and masks work on XML, however many elements it has and whatever it is labelled as."""

from xml.sax.saxutils import escape

import pytest
from diary import NINE, Diary, output, sent, used_and_logged, verdict

SSN = "078-05-1120"
FAILED = f"<r><ok>false</ok><ssn>{SSN}</ssn></r>"
CAREFUL = {"sensitive": ["ssn"], "response": {"fail_when": [{"path": "$..ok", "equals": False}]}}


def typed(text, content_type="text/xml", status=200):
    return status, text.encode(), {"Content-Type": content_type}


def slots(ids):
    return typed("<r>" + "".join(f"<slot><id>{id}</id><doctor><id>5</id></doctor></slot>" for id in ids) + "</r>")


@pytest.fixture
def tool(endpoint):
    return Diary(endpoint).tool


@pytest.mark.parametrize("ids", [["17"], ["17", "18"]])
@pytest.mark.parametrize("path", ["$.r.slot[*].id", "r.slot.id", "r.slot.0.id"])
def test_an_offered_slot_can_be_booked_also_after_a_restart(serve, endpoint, tool, ids, path):
    endpoint.answers["/slots"] = slots(ids)
    guard = {"from": {"id": {"tool": "slots", "path": path}}}
    server = serve([tool("slots", effect="read"), tool("book", guard=guard)])
    call = server.start_call()
    server.invoke(call, "slots")
    server.restart()
    refused = server.invoke(call, "book", {"id": "5"})
    assert verdict(refused) == "not_allowed"
    assert 'one of "17"' in refused["error"]["message"]
    assert verdict(server.invoke(call, "book", {"id": "17"})) == "ok"
    assert [request.json() for request in endpoint.to("/book")] == [{"id": "17"}]


@pytest.mark.parametrize("ids", [["17"], ["17", "18"]])
@pytest.mark.parametrize("path", ["$.r.slot[*].id", "r.slot.id"])
def test_each_slot_is_fetched_ahead(tenant, endpoint, tool, ids, path):
    endpoint.answers["/slots"] = slots(ids)
    ahead = [{"tool": "slot", "argument": "id", "each": path}]
    tenant.define(tool("slots", effect="read", prefetch=ahead), tool("slot", effect="read"))
    tenant.use("slots")
    assert sorted(request.json()["id"] for request in sent(endpoint, "/slot", len(ids))) == ids


def test_what_a_look_up_hides_stays_hidden_in_the_record_that_settles_an_action(tenant, endpoint):
    diary = Diary(endpoint)
    diary.losing = {"/book"}
    bookings = "".join(f"<b><start>{start}</start><ssn>{SSN}</ssn></b>" for start in ["08:00", "09:00"])
    endpoint.answers["/list"] = typed(f"<r>{bookings}</r>")
    book, cancel, look_up = diary.tools(
        reconcile={"tool": "list", "found": "body.r.b.filter(b, b.start == args.start)"}
    )
    tenant.define(book, cancel, look_up | {"response": {"hide": ["r.b.ssn"]}})
    assert output(tenant.use("book", NINE)) == NINE


@pytest.mark.parametrize(
    ("content_type", "body", "status"),
    [
        ("text/html", FAILED, "error"),
        ("text/html", f"<br /><b>Deprecated</b>: in a.php<br />{FAILED}", "unknown"),
        ("text/html", f'<br /><b>Deprecated</b>: in a.php<br />{{"ok":false,"ssn":"{SSN}"}}', "unknown"),
        ("text/html", f"<div>Fatal error near {SSN}</div>", "unknown"),
        ("text/plain", f'Warning: in a.php\n{{"ok":false,"ssn":"{SSN}"}}', "unknown"),
        ("multipart/related; boundary=u", f"--u\r\n\r\n{FAILED}\r\n--u--", "unknown"),
        ("multipart/related; boundary=u", f"--u\r\n\r\n{FAILED}\r\n--u\r\n\r\n\0\r\n--u--", "unknown"),
    ],
)
def test_a_failure_in_disguise_is_no_success_and_is_not_logged(tenant, endpoint, tool, content_type, body, status):
    endpoint.answers["/book"] = endpoint.answers["/find"] = typed(body, content_type)
    tenant.define(tool("book", **CAREFUL), tool("find", effect="read", sensitive=["ssn"]))
    (booked, of_booking), (found, of_finding) = used_and_logged(tenant, "book"), used_and_logged(tenant, "find")
    assert (booked["status"], found["status"]) == (status, "ok")
    assert SSN not in of_booking + of_finding


@pytest.mark.parametrize(
    ("attributes", "shown"),
    [
        ('p1:type="boolean" xmlns:p1="http://www.w3.org/2001/XMLSchema-instance"', '{"ok":"false"}'),
        ('by="desk"', '{"ok":{"by":"desk","#text":"false"}}'),
    ],
)
def test_attributes_do_not_hide_a_failure(tenant, endpoint, tool, attributes, shown):
    endpoint.answers["/book"] = typed(f"<ok {attributes}>false</ok>")
    tenant.define(tool("book", **CAREFUL))
    assert tenant.use("book")["error"]["message"].endswith(shown)


def test_a_name_may_be_written_with_its_prefix(tenant, endpoint, tool):
    endpoint.answers["/find"] = typed(f'<s:E xmlns:s="u"><s:ssn>{SSN}</s:ssn><s:pin>1234</s:pin></s:E>')
    tenant.define(tool("find", sensitive=["s:ssn"], response={"hide": ["s:E.s:pin"]}))
    result, entry = used_and_logged(tenant, "find")
    assert output(result) == {"E": {"ssn": SSN}}
    assert SSN not in entry


@pytest.mark.parametrize(
    "echo",
    [
        lambda body: f"bad request: {body}",
        lambda body: f"<Fault>{escape(body)}</Fault>",
        lambda body: f"<Fault>{escape(body)}",
        lambda body: '{"got":"' + body.replace("&", "\\u0026") + '"}',
        lambda body: "got " + body.replace("&apos;", "&#x27;").replace("&lt;", "&#60;"),
    ],
)
def test_a_secret_that_was_escaped_for_xml_is_masked_when_echoed(serve, endpoint, tool, echo):
    endpoint.answers["/find"] = lambda request: typed(echo(request.body.decode()), "text/plain", 400)
    find = tool("find", request={"encoding": "xml", "body": "<a>{{secrets.password}}</a>"})
    del find["parameters"]
    server = serve({"secrets": {"password": "Tr0ub&dor<3'horse"}, "tools": [find]})
    result, entry = used_and_logged(server, "find")
    assert "***" in result["output"]
    assert "horse" not in result["output"] + entry


def bookings(*starts):
    listed = "".join(f"<booking><start>{start}</start><room>2</room><seats>4</seats></booking>" for start in starts)
    times = "".join(f"<time>{start}</time>" for start in starts)
    return typed(f"<r><bookings>{listed}</bookings><times>{times}</times></r>")


@pytest.mark.parametrize(("starts", "status"), [([], "unknown"), (["08:00"], "unknown"), (["09:00"], "ok")])
def test_an_action_is_found_when_it_is_the_only_element(tenant, endpoint, starts, status):
    diary = Diary(endpoint)
    diary.losing = {"/book"}
    endpoint.answers["/list"] = bookings(*starts)
    found = "body.r.bookings.booking.filter(b, b.start == args.start)"
    tenant.define(*diary.tools(reconcile={"tool": "list", "found": found}))
    result = tenant.use("book", NINE)
    assert (result["status"], '"room":"2"' in result["output"]) == (status, status == "ok")
    assert diary.starts() == ["09:00"]


@pytest.mark.parametrize("use", ["", "[0]", ".filter(b, !has(b.cancelled))", ".map(b, b).size() > 0"])
def test_an_empty_element_is_no_booking(tenant, endpoint, use):
    tools = Diary(endpoint).tools(reconcile={"tool": "list", "found": f"body.r.booking{use}"})
    endpoint.answers |= {"/book": (500, {}), "/list": typed("<r><booking/></r>")}
    tenant.define(*tools)
    assert tenant.use("book", NINE)["status"] == "unknown"
    assert endpoint.to("/list")


BODY = "results.list[0].body"


@pytest.mark.parametrize(
    ("check", "allowed"),
    [
        (f"{BODY}.r.bookings.booking.exists(b, b.start == args.start)", [False, True, True]),
        (f"{BODY}.r.bookings.booking.all(b, b['start'] == args.start)", [True, True, False]),
        ("results.list.exists(l, l.body.r.times.time.exists(t, t == args.start))", [False, True, True]),
        (f"args.start in {BODY}.r.times.time", [False, True, True]),
        (f"{BODY}.r.bookings.booking[0].start == args.start", [False, True, True]),
        (f"size({BODY}.r.bookings.booking) < 2", [True, True, False]),
        (f"size({BODY}.r.times.time.map(t, t)) == 1", [False, True, False]),
        (f"!has({BODY}.r.bookings.booking)", [True, False, False]),
        (f"{BODY}.r.?bookings.?booking.orValue([]).all(b, b.start == args.start)", [True, True, False]),
        (f"{BODY}.r.exists(name, name == 'times') && 'times' in {BODY}.r", [True, True, True]),
        (f"{BODY}.r.misspelt.all(b, b.start == args.start)", [False, False, False]),
        (f"has({BODY}.r) && args.start.all(s, true)", [False, False, False]),
    ],
)
def test_a_rule_works_on_no_element_on_one_and_on_many(tenant, endpoint, tool, check, allowed):
    tenant.define(tool("list", effect="read"), tool("book", guard={"rules": [{"check": check, "message": "No."}]}))
    verdicts = []
    for starts in [[], ["09:00"], ["09:00", "10:00"]]:
        endpoint.answers["/list"] = bookings(*starts)
        call = tenant.start_call()
        tenant.invoke(call, "list")
        verdicts.append(verdict(tenant.invoke(call, "book", NINE)))
    assert verdicts == ["ok" if is_allowed else "not_allowed" for is_allowed in allowed]
    assert len(endpoint.to("/book")) == sum(allowed)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_an_answer_labelled_as_utf_16_is_read_as_what_it_is(tenant, endpoint, tool, encoding):
    text = '<?xml version="1.0" encoding="utf-16"?><r><name>Zoë</name></r>'
    endpoint.answers["/find"] = 200, text.encode(encoding), {"Content-Type": "text/xml; charset=utf-16"}
    tenant.define(tool("find"))
    assert output(tenant.use("find")) == {"r": {"name": "Zoë"}}
