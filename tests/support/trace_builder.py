"""TraceBuilder for synthetic traces, and the `run_recorder` fixture, which stores them as runs of one project."""

import json

import pytest

from hubbub.schemas import events as e
from hubbub.schemas.check_results import CheckResult
from hubbub.schemas.detections import Detection
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace


def _build_tool(name, required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "description": "", "inputSchema": schema, "annotations": {"readOnlyHint": True}}


TOOLS = [
    _build_tool("list_orders", status={"type": "string", "enum": ["pending", "shipped"]}, page={"type": "integer"}),
    _build_tool("search_orders", ["query"], query={"type": "string"}, since={"type": "string"}),
    _build_tool("get_order", ["order_id"], order_id={"type": "string", "pattern": "^ORD-[0-9]{4}$"}),
    _build_tool("export_status"),
]
GOAL = "Learn where my order is"


def build_shop_suite(**fields):
    personas = [{"name": "Ana", "about": "A buyer.", "goals": [{"want": GOAL, "expect": fields.pop("expect", None)}]}]
    server = {"command": ["shop"], **fields.pop("server", {})}
    return Suite(**{"project": "shop", "server": server, "model": "openai/x", "personas": personas, **fields})


def build_detection(kind="server-crash", tool="get_order", clients=("spec",), **fields):
    fields = {"severity": "error", "title": kind, "detail": "", "fix": "", "events": [], "loss_scope": "call", **fields}
    return Detection(kind=kind, tool=tool, clients=list(clients), **fields)


class TraceBuilder:
    """Builds a trace. Each `add_*` method returns the builder, so calls can be chained."""

    def __init__(self, kind="swarm", client="spec", *, persona="Ana", model="openai/x", goal=GOAL, hidden=()):
        self.trace, self.protocol_detections = Trace(), []
        self.started = e.StartedEvent(kind=kind, clients=[client], model=model, persona=persona, goal=goal)
        names = {tool["name"]: tool["name"] for tool in TOOLS if tool["name"] not in hidden}
        self.add_event(self.started).add_event(e.ToolsListedEvent(pages=[TOOLS])).add_event(
            e.ToolsOfferedEvent(tools=[], names=names)
        )

    @property
    def events(self):
        return self.trace.events

    def add_event(self, event):
        self.trace.add_event(event)
        return self

    def add_user_message(self, text="Where is my order?"):
        self.trace.turn += 1
        return self.add_event(
            e.UserMessageEvent(text=text, by="human" if self.started.kind == "guest" else "simulated")
        )

    def add_tool_call(
        self, tool, arguments=None, result_text="ORD-1042 has shipped", *, error=None, status="sent", edited=None
    ):
        arguments_json = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
        id = f"call_{len(self.events)}"
        self.add_event(e.AssistantMessageEvent(calls=[e.ToolCallRequest(id=id, name=tool, arguments=arguments_json)]))
        if edited:
            self.add_event(e.ApprovalEvent(call_id=id, tool=tool, decision="edited", arguments=edited))
        if status == "sent":
            result = {"content": [{"type": "text", "text": error or result_text}], "isError": bool(error)}
            call_fields = {
                "arguments": edited or arguments or {},
                "status": "error" if error else "ok",
                "result": result,
            }
            self.add_event(e.ToolCallEvent(tool=tool, origin="model", call_id=id, **call_fields))
        server_tool = None if status in ("rival", "unknown-tool") else tool
        return self.add_event(
            e.ToolResultEvent(call_id=id, name=tool, tool=server_tool, status=status, text=error or result_text)
        )

    def add_detection(self, *kind, **fields):
        """Adds a protocol detection that refers to the last tool call."""
        events = [event.seq for event in self.events if isinstance(event, e.ToolCallEvent)][-1:]
        self.protocol_detections.append(
            build_detection(*kind, **{"clients": self.started.clients, "events": events, **fields})
        )
        return self

    def add_rating(self, rating, reason="It was no use", *, rough=False):
        by = "human" if self.started.kind == "guest" else "simulated"
        return self.add_event(e.AssistantMessageEvent(text="Here you are.")).add_event(
            e.RatingEvent(rating=rating, reason=reason, by=by, rough=rough)
        )

    def add_ending(self, outcome="met", by="judge", *, ending="done", blame=None, **verdict):
        self.add_event(e.VerdictEvent(outcome=outcome, by=by, **{"reason": "The order was not found", **verdict}))
        return self.add_event(e.EndedEvent(ending=ending, blame=blame))

    def run_detectors(self, suite=None):
        from hubbub_workers.detectors.conversation import add_conversation_detections

        return add_conversation_detections(self.events, suite or build_shop_suite(), self.protocol_detections)


class RunRecorder:
    def __init__(self, database):
        self.database = database

    def start_run(self, kind="run", **fields):
        from hubbub.projects.service import save_suite
        from hubbub.runs.service import create_run, launch_run

        suite = build_shop_suite(**fields)
        with self.database.open_write_session() as session:
            project = save_suite(session, suite, trusted=True)
            if kind == "preview":
                return create_run(session, project, suite, kind)
            return launch_run(session, project, suite, kind, conversations=())

    def save_traces(self, run, builders=(), check=(), ids=None):
        """Stores the traces of `builders`, and a check trace with the detections in `check`. Returns the conversation
        ids.
        """
        from hubbub.core.identifiers import generate_id
        from hubbub.db.tables.conversations import ConversationRow
        from hubbub.findings.persistence import save_detections
        from hubbub.runs.trace_digest import compute_trace_digest
        from hubbub.runs.traces import TraceBatch

        suite, batch, rows, entries = Suite(**run.suite), TraceBatch(run.id), [], []
        check_builder = TraceBuilder("check")
        check_builder.protocol_detections = list(check)
        for position, builder in enumerate([*builders, *([check_builder] if check else [])]):
            id, started = ids[position] if ids else generate_id(), builder.started
            columns = {name: getattr(started, name) for name in ("kind", "model", "persona", "goal")}
            columns |= {"client": started.clients[0], "position": position, "status": "ended", "attempt": 1}
            rows.append(
                {
                    "id": id,
                    "run_id": run.id,
                    "project_id": run.project_id,
                    **columns,
                    **compute_trace_digest(builder.events),
                }
            )
            batch.add_events(id, 1, builder.events)
            entries.append((run.id, id, builder.run_detectors(suite)))
        with self.database.open_write_session() as session:
            session.insert_missing_rows(ConversationRow, rows)
            batch.save_rows(session)
            if entries:
                save_detections(session, entries)
            session.get_one(type(run), run.id).planned += len(builders)
        return [row["id"] for row in rows]

    def conclude_run(self, run, *, called=None, tools=TOOLS, stop=None):
        from hubbub.findings.persistence import finalize_findings

        with self.database.open_write_session() as session:
            run = session.get_one(type(run), run.id)
            run.checked = CheckResult(
                tools=tools, called=[tool["name"] for tool in tools] if called is None else called
            )
            run.status, run.stop = "finished", stop
            finalize_findings(session, run)
        return self.get_findings(run)

    def record_run(self, builders=(), check=(), *, kind="run", called=None, tools=TOOLS, stop=None, **suite):
        """Starts, stores and concludes a run, and returns its findings."""
        run = self.start_run(kind, **suite)
        self.save_traces(run, builders, check)
        return self.conclude_run(run, called=called, tools=tools, stop=stop)

    def get_findings(self, run):
        from hubbub.findings.service import list_run_findings

        with self.database.open_read_session() as session:
            return list_run_findings(session, session.get_one(type(run), run.id))

    def call_with_project(self, function, *arguments, **options):
        """Calls `function(session, project, *arguments, **options)` in a write session."""
        from hubbub.projects.service import get_project

        with self.database.open_write_session() as session:
            return function(session, get_project(session, "shop"), *arguments, **options)

    def get_finding_states(self):
        from hubbub.findings.service import list_project_findings

        return {finding.kind: finding.state for finding in self.call_with_project(list_project_findings)}


@pytest.fixture
def run_recorder(database):
    return RunRecorder(database)
