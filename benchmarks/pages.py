"""Pages and lists over a large project in Postgres."""

import statistics
import time

from sqlalchemy import func, insert, literal, select, text, update

from benchmarks.environment import BUYER_PERSONA, HUBBUB_COMMAND
from hubbub.core.settings import Settings
from hubbub.db.database import Database
from hubbub.db.migrations import load_metadata

COPY_COUNT, REQUEST_COUNT = 9, 20
API_PREFIX, PAGE_PREFIX = "/api/v1/projects/store", "/p/store"
CLIENTS = ["spec", "copilot-vscode", "copilot-cli", "claude-desktop", "chatgpt"]
FILTERS = (
    *("", "run=1", "client=chatgpt&outcome=not-met", "rating=1", "tool=get_order", "q=parcel", "finding={finding}"),
    *("persona=nobody", "ending=blocked", "tool=never_called", "q=unsaid", "run=1&q=unsaid"),
)
PATHS = (
    *(f"{base}/conversations?{query}" for base in (API_PREFIX, PAGE_PREFIX) for query in FILTERS),
    *(
        f"{base}/{path}"
        for base in (API_PREFIX, PAGE_PREFIX)
        for path in ("runs", "runs/1", "findings", "personas", "links")
    ),
    *(
        f"{base}/{path}"
        for base in (API_PREFIX, PAGE_PREFIX)
        for path in ("findings/{finding}", "conversations/{conversation}")
    ),
    *(f"{API_PREFIX}/{path}" for path in ("ratings", "ratings?by=human", "runs/1/summary", "runs/1/findings")),
    f"{API_PREFIX}/conversations/{{conversation}}/trace",
    *(f"{PAGE_PREFIX}{path}" for path in ("", "/launch", "/runs/1/sides", "/compare?a=1&b=2", "/settings")),
)
ACTIVE_RUN_PATHS = (f"{API_PREFIX}/runs/1/summary", f"{API_PREFIX}/runs/1/progress", f"{PAGE_PREFIX}/runs/1")


def measure_pages(environment):
    """The 95th percentile of each page and list, with ten runs of 10,000 conversations."""
    environment.start_model("--varied")
    environment.start_postgres_and_redis()
    personas = [
        BUYER_PERSONA
        | {
            "name": f"Buyer {persona_index}",
            "goals": [{"want": f"Find order {persona_index}.{goal_index}"} for goal_index in range(4)],
        }
        for persona_index in range(5)
    ]
    suite = environment.write_suite(
        environment.start_store_server(), clients=CLIENTS, personas=personas, repeats=100, concurrency=50
    )
    service, worker = environment.start_service(), environment.spawn_process(*HUBBUB_COMMAND, "worker")
    environment.measure_command(*HUBBUB_COMMAND, "run", "--service", service.base_url, suite, expected_statuses=(0, 1))
    worker.terminate()
    database = Database(Settings(database_url=environment.env["HUBBUB_DATABASE_URL"]))
    _copy_run(database)
    environment.sign_in(service)
    ids = {
        resource: service.get(f"{API_PREFIX}/{resource}s").json()["items"][0]["id"]
        for resource in ("finding", "conversation")
    }
    yield _describe_trace_size(service)
    yield from _measure_paths(service, PATHS, ids)
    with database.open_write_session() as session:
        runs = load_metadata().tables["runs"]
        session.execute(update(runs).where(runs.c.number == 1).values(status="running", summary=None))
    yield "while the run is active, so that its summary is not cached:"
    yield from _measure_paths(service, ACTIVE_RUN_PATHS, ids)


def _copy_run(database):
    """Copy every row of the executed run `COPY_COUNT` times, with new IDs."""
    with database.open_write_session() as session:
        for copy_number in range(1, COPY_COUNT + 1):
            for table in load_metadata().sorted_tables:
                if table.name in ("runs", "conversations", "chunks", "blobs", "detections", "occurrences", "spending"):
                    run = table.c.get("run_id", table.c.get("conversation_id", table.c.get("id")))
                    rows = select(*(_build_copy_expression(column, copy_number) for column in table.c)).where(
                        ~run.contains("~")
                    )
                    session.execute(insert(table).from_select(list(table.c), rows))
        session.execute(text("ANALYZE"))


def _build_copy_expression(column, copy_number):
    if column.name in ("id", "run_id", "conversation_id"):
        return column + f"~{copy_number}"
    if column.name in ("created", "finished", "since", "at"):
        return column.op("+")(func.make_interval(0, 0, 0, 0, 0, copy_number))
    return {"number": column + copy_number, "idempotency_key": literal(None)}.get(column.name, column)


def _describe_trace_size(service):
    conversations = service.get(f"{API_PREFIX}/conversations").json()["items"]
    event_counts = [
        len(service.get(f"{API_PREFIX}/conversations/{conversation['id']}/trace").json())
        for conversation in conversations
    ]
    return f"{statistics.mean(event_counts):.0f} events in a conversation, on average"


def _measure_paths(service, paths, ids):
    percentiles = []
    for path in paths:
        latencies_ms = []
        for _ in range(REQUEST_COUNT + 1):
            started_at = time.perf_counter()
            service.get(path.format(**ids)).raise_for_status()
            latencies_ms.append((time.perf_counter() - started_at) * 1000)
        percentiles.append((statistics.quantiles(latencies_ms[1:], n=20, method="inclusive")[-1], path))
    return [f"{ms:5.0f} ms  {path}" for ms, path in sorted(percentiles, reverse=True)]
