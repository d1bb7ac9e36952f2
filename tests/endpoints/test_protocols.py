"""SOAP, GraphQL and MCP tools, each against a server made with that protocol's own package."""

import json
import socket
import threading
from contextlib import contextmanager
from wsgiref.simple_server import WSGIRequestHandler, make_server

import graphql
import pytest
import spyne
import uvicorn
from diary import used_and_logged
from manual import example, run_example
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from rig import midcall, wait_until
from spyne.protocol.soap import Soap11
from spyne.server.wsgi import WsgiApplication
from starlette.responses import JSONResponse

HOSTILE = "Zoë</name><guests>99</guests> & \"}) { __typename } '\n"


def from_the_page(serve, tmp_path, index, origin, url):
    (tmp_path / "tool.yaml").write_text(example("existing-apis.md", "yaml", index).replace(origin, url))
    return serve(tmp_path / "tool.yaml")


@pytest.fixture
def restaurant():
    """A SOAP service that validates each request against its schema. Gives its URL and its bookings."""
    bookings = []

    class Tables(spyne.ServiceBase):
        @spyne.srpc(spyne.Unicode, spyne.Integer, spyne.Unicode(max_occurs="unbounded"), _returns=spyne.Unicode)
        def book(name, guests, wish):
            if guests and guests > 12:
                raise spyne.Fault("Client.TooMany", "No table is that large")
            bookings.append((name, guests, wish))
            return f"T{len(bookings)}"

    class Quiet(WSGIRequestHandler):
        def log_message(self, *_):
            pass

    service = spyne.Application([Tables], "urn:tables", in_protocol=Soap11(validator="lxml"), out_protocol=Soap11())
    with make_server("127.0.0.1", 0, WsgiApplication(service), handler_class=Quiet) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", bookings
        server.shutdown()


def test_a_soap_service_gets_each_value_as_it_was_given(serve, tmp_path, restaurant):
    url, bookings = restaurant
    server = from_the_page(serve, tmp_path, 1, "https://restaurant.example", url)
    call = server.start_call()
    server.invoke(call, "book_table", {"name": HOSTILE, "guests": 2, "wishes": ["window", "<quiet>"]})
    server.invoke(call, "book_table", {"name": "Ann"})
    assert server.get(f"/v1/calls/{call}")["vars"] == {"booking": "T2"}
    refused = server.invoke(call, "book_table", {"name": "Ann", "guests": 40})
    assert refused["status"] != "ok"
    assert "No table is that large" in refused["output"]
    assert bookings == [(HOSTILE, 2, ["window", "<quiet>"]), ("Ann", None, None)]


@pytest.mark.parametrize(
    ("argument", "returns", "start", "status"),
    [
        ("start", "Booking", HOSTILE, "ok"),
        ("start", "Booking", "partly", "ok"),
        ("start", "Booking", "crash", "unknown"),
        ("start", "Booking!", "crash", "unknown"),
        ("renamed", "Booking", "Monday", "error"),
    ],
)
def test_a_graphql_mutation_is_an_error_only_if_nothing_ran(
    serve, tmp_path, endpoint, argument, returns, start, status
):
    schema = graphql.build_schema(f"""
        type Booking {{ number: String }}
        type Query {{ hours: String }}
        type Mutation {{ book({argument}: String!, phone: String!): {returns} }}
    """)
    bookings = []

    def book(_info, start, phone):
        bookings.append((start, phone))
        if start == "crash":
            raise ValueError("The mail server is down")
        return {"number": ValueError("No number yet") if start == "partly" else "A17"}

    def answer(request):
        query, variables = request.json()["query"], request.json()["variables"]
        # The specification has no `data` key in the answer to a request that is not valid.
        if errors := graphql.validate(schema, graphql.parse(query)):
            return {"errors": [error.formatted for error in errors]}
        return graphql.graphql_sync(schema, query, {"book": book}, variable_values=variables).formatted

    endpoint.answers["/graphql"] = answer
    server = from_the_page(serve, tmp_path, 2, "https://clinic.example", endpoint.url)
    result = server.use("book_slot", {"start": start}, from_number="+15550100")
    assert (result["status"], bookings) == (status, [] if status == "error" else [(start, "+15550100")])
    said = {HOSTILE: "A17", "partly": "No number yet", "crash": "The mail server is down", "Monday": "renamed"}
    assert said[start] in result["output"]


ONCE = {"effect": "once", "identity": [], "undone_by": []}
READ = {"effect": "read"}
REFUSAL = {"message": "No", "extensions": {"code": "TAKEN"}}
TAKEN = {"path": "errors.*.extensions.code", "equals": "TAKEN"}


@pytest.mark.parametrize(
    ("effect", "sign", "data", "status", "is_told"),
    [
        (ONCE, TAKEN, {"data": {"book": None}}, "error", True),
        (ONCE, TAKEN, {"data": None}, "error", True),
        (ONCE, TAKEN | {"equals": "CLOSED"}, {"data": None}, "unknown", False),
        (ONCE, {"path": "errors"}, {"data": None}, "unknown", False),
        (ONCE, {"path": "errors"}, {}, "error", False),
        (ONCE, TAKEN, {"errors": [REFUSAL, {"message": "Crashed"}], "data": {"a": None, "b": None}}, "unknown", False),
        (ONCE, TAKEN, {"errors": [REFUSAL, REFUSAL], "data": {"a": None, "b": None}}, "error", True),
        (ONCE, {"path": "data.book", "absent": True}, {"data": {"book": None}}, "unknown", False),
        (READ, TAKEN, {"data": None}, "error", True),
        (READ, {"path": "errors"}, {"data": None}, "error", False),
        (READ, {"path": "data.book", "absent": True}, {"data": None}, "error", False),
    ],
)
def test_a_sign_explains_a_graphql_failure_unless_a_crash_would_show_it_too(
    tenant, endpoint, effect, sign, data, status, is_told
):
    endpoint.answers["/"] = {"errors": [REFUSAL], **data}
    book = {"name": "book", "url": endpoint.url, "profile": "plain", "request": {"graphql": "mutation { book }"}}
    tenant.define(book | effect | {"response": {"fail_when": [sign | {"message": "Offer another time."}]}})
    call = tenant.start_call()
    result = tenant.invoke(call, "book")
    assert (result["status"], "Offer another time." in result["output"]) == (status, is_told)
    tenant.invoke(call, "book")
    assert len(endpoint.requests) == (1 if status == "unknown" else 2)


class Diary:
    """An MCP server from the official SDK. `seen` has each request's method and session."""

    def __init__(self, newest_only=False, more_tools=(), **options):
        self.bookings, self.seen = [], []
        self._newest_only, self._more_tools, self._options = newest_only, more_tools, options
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/mcp"

    def _app(self):
        server = MCPServer("diary", log_level="CRITICAL")

        @server.tool(annotations={"readOnlyHint": True})
        def find_slots(day: str) -> dict[str, list[str]]:
            """Free times on a day, as {{secrets.key}} has them"""
            return {"slots": [f"{day} 9:00"]}

        @server.tool(name="diary.book", structured_output=False)
        async def book(slot: str, context: Context):
            await context.report_progress(0.5)
            if slot in self.bookings:
                raise ToolError("That slot is taken")
            self.bookings.append(slot)
            return ["Booked", Image(data=b"a map", format="png")]

        for tool in self._more_tools:
            server.add_tool(tool)
        app = server.streamable_http_app(**self._options)

        async def front(scope, receive, send):
            if scope["type"] != "http":
                return await app(scope, receive, send)
            headers = {name.decode(): value.decode() for name, value in scope["headers"]}
            self.seen.append((scope["method"], headers.get("mcp-session-id")))
            if headers.get("authorization") != "Bearer the-diary-token":
                return await JSONResponse({}, 401)(scope, receive, send)
            if self._newest_only and headers.get("mcp-protocol-version") != "2026-07-28":
                return await JSONResponse({"error": {"code": -32022}}, 400)(scope, receive, send)
            return await app(scope, receive, send)

        return front

    @contextmanager
    def running(self):
        """Each run begins with no sessions."""
        server = uvicorn.Server(uvicorn.Config(self._app(), log_level="critical", timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([self._socket.dup()],), daemon=True)
        thread.start()
        wait_until(lambda: server.started)
        yield self
        server.should_exit = True
        thread.join()


def import_and_serve(serve, diary, token="the-diary-token"):
    printed = midcall("import", "mcp", diary.url, "--header", "Authorization: Bearer the-diary-token").stdout
    assert "the-diary-token" not in printed
    diary.seen.clear()
    return serve(json.loads(printed), env={"MCP_TOOL_AUTHORIZATION": token})


@pytest.mark.parametrize(
    ("options", "sessions"),
    [({}, 2), ({"json_response": True}, 2), ({"stateless_http": True}, 0), ({"newest_only": True}, 0)],
)
def test_an_mcp_server_s_tools_are_imported_and_called(serve, options, sessions):
    with Diary(**options).running() as diary:
        server = import_and_serve(serve, diary)
        effects = {tool["name"]: tool["effective_effect"] for tool in server.get("/v1/tools")["data"]}
        assert effects == {"find_slots": "read", "diary_book": "write"}

        call = server.start_call()
        assert json.loads(server.invoke(call, "find_slots", {"day": "Mon"})["output"]) == {"slots": ["Mon 9:00"]}
        booked = server.invoke(call, "diary_book", {"slot": "Mon 9:00"})
        assert json.loads(booked["output"]) == {"data": "Booked\n[image]"}
        taken = server.use("diary_book", {"slot": "Mon 9:00"})
        assert (taken["status"], diary.bookings) == ("error", ["Mon 9:00"])
        assert "That slot is taken" in taken["output"]
        # Three uses, and two messages of handshake: once for each call if there are sessions, else once in all.
        assert len({session for _, session in diary.seen if session}) == sessions
        assert len(diary.seen) == 3 + 2 * max(sessions, 1)


def test_paths_reach_the_json_in_the_sdk_s_strings_and_lists(tenant):
    ann = {"ok": False, "name": "Ann", "ssn": "078-05-1120", "born": "1980-03-04"}

    def as_string() -> str:
        return json.dumps(ann)

    def as_strings() -> list[str]:
        return [json.dumps(ann)] * 2

    def as_list():
        return [ann, ann]

    tools = [as_string, as_strings, as_list]
    with Diary(more_tools=tools).running() as diary:
        fields = {"profile": "mcp", "url": diary.url, "auth": {"type": "bearer", "token": "the-diary-token"}}
        fields |= {"sensitive": ["ssn"], "response": {"hide": ["born"], "fail_when": [{"path": "ok", "equals": False}]}}
        tenant.define(*[{"name": tool.__name__, **fields} for tool in tools])
        for tool in tools:
            result, entry = used_and_logged(tenant, tool.__name__)
            assert (result["status"], "Ann" in result["output"]) == ("error", True)
            assert ann["born"] not in result["output"]
            assert ann["ssn"] not in entry


def test_an_mcp_action_that_crashed_after_acting_is_not_sent_again(tenant):
    acted = []

    def crash():
        acted.append("crash")
        raise ConnectionError("The mail server is down")

    def refuse():
        acted.append("refuse")
        raise ToolError("That slot is taken")

    with Diary(more_tools=[crash, refuse]).running() as diary:
        fields = {"profile": "mcp", "url": diary.url, "auth": {"type": "bearer", "token": "the-diary-token"}}
        tenant.define(*[{"name": name, **ONCE, **fields} for name in ["crash", "refuse"]])
        call = tenant.start_call()
        statuses = [tenant.invoke(call, name)["status"] for name in ["crash", "crash", "refuse", "refuse"]]
    assert statuses == ["unknown", "unknown", "error", "error"]
    assert acted == ["crash", "refuse", "refuse"]


@pytest.mark.parametrize("count", [1, 2])
def test_a_rule_works_on_one_block_as_on_many(tenant, count):
    def slots():
        return [{"start": "9:00"}] * count

    with Diary(more_tools=[slots]).running() as diary:
        fields = {"profile": "mcp", "url": diary.url, "auth": {"type": "bearer", "token": "the-diary-token"}}
        rule = {"check": "results.slots[0].body.exists(s, s.start == args.slot)", "message": "Not free."}
        book = {
            "name": "book",
            "remote_name": "diary.book",
            "parameters": {"type": "object"},
            "guard": {"rules": [rule]},
        }
        tenant.define({"name": "slots", "effect": "read", **fields}, book | fields)
        call = tenant.start_call()
        tenant.invoke(call, "slots")
        for slot in ["8:00", "9:00"]:
            tenant.invoke(call, "book", {"slot": slot})
    assert diary.bookings == ["9:00"]


def test_a_lost_mcp_session_is_opened_again_and_books_once(serve):
    diary = Diary()
    with diary.running():
        server = import_and_serve(serve, diary)
        call = server.start_call()
        server.invoke(call, "find_slots", {"day": "Mon"})
    with diary.running():
        assert server.invoke(call, "diary_book", {"slot": "Mon 9:00"})["status"] == "ok"
    assert diary.bookings == ["Mon 9:00"]


def test_a_refused_handshake_sends_no_action(serve):
    with Diary().running() as diary:
        result = import_and_serve(serve, diary, token="another-token").use("diary_book", {"slot": "Mon 9:00"})
        assert (result["status"], result["error"]["code"], len(diary.seen)) == ("error", "auth_failed", 1)
        assert "401" in midcall("import", "mcp", diary.url, status=2).stderr


def test_the_mcp_page_s_example(tmp_path):
    with Diary().running() as diary:
        printed = run_example("mcp.md", "sh", {"DIARY_URL": diary.url, "DIARY_TOKEN": "the-diary-token"}, tmp_path)
        assert json.loads(printed) == {"slots": ["Monday 9:00"]}
        assert [method for method, _ in diary.seen].count("DELETE") == 1


@pytest.mark.parametrize("flags", [[], ["--live", "--allow", "127.0.0.1"]])
def test_a_scenario_sees_only_the_tool_s_own_request(tmp_path, flags):
    slots = {"slots": ["Mon 9:00"]}
    step = {
        "invoke": "find_slots",
        "arguments": {"day": "Mon"},
        "answer": {"body": {"result": {"structuredContent": slots}}},
    }
    step["expect"] = {"requests": [{"body": {"method": "tools/call"}}], "output": slots}
    (tmp_path / "scenario.json").write_text(json.dumps({"tools": "tools.json", "steps": [step]}))
    with Diary().running() as diary:
        tool = {"name": "find_slots", "profile": "mcp", "url": diary.url, "parameters": {"type": "object"}}
        (tmp_path / "tools.json").write_text(
            json.dumps(tool | {"auth": {"type": "bearer", "token": "the-diary-token"}})
        )
        midcall("test", tmp_path / "scenario.json", *flags)
        assert bool(diary.seen) == bool(flags)
