"""A page's queries, loaded rows and elements do not grow with the number of conversations."""

import re
from contextlib import contextmanager

import pytest
from sqlalchemy import event

from hubbub.db.columns import BaseRow
from tests.support.trace_builder import RunRecorder, TraceBuilder


def build_traces(count):
    clients = ("spec", "cursor") * (count // 2)
    return [
        TraceBuilder(client=client)
        .add_user_message()
        .add_tool_call("get_order")
        .add_detection()
        .add_rating(1)
        .add_ending("not-met")
        for client in clients
    ]


@contextmanager
def record_database_reads(database):
    """Yield the lists of executed statements and of loaded rows."""
    statements, rows = [], []
    listeners = (
        (database.engine, "after_cursor_execute", lambda *arguments: statements.append(arguments[2])),
        (BaseRow, "load", lambda row, context: rows.append(row)),
    )
    for listener in listeners:
        event.listen(*listener, propagate=True)
    yield statements, rows
    for listener in listeners:
        event.remove(*listener)


@pytest.fixture
def cost_meter(idle_service):
    client = idle_service.create_client(base="")
    client.get(idle_service.create_sign_in_url())

    def measure_costs(paths):
        costs_by_name = {}
        for name, path in paths.items():
            with record_database_reads(idle_service.database) as (statements, rows):
                response = client.get(f"/p/shop{path}", follow_redirects=True)
            assert response.status_code == 200, path
            costs_by_name[name] = len(statements), len(rows), len(re.findall("<[a-z]", response.text))
        return costs_by_name

    return measure_costs


@pytest.mark.parametrize("is_finished", [False, True], ids=["running", "finished"])
def test_four_times_the_conversations_take_no_more_queries_rows_and_elements(idle_service, cost_meter, is_finished):
    recorder = RunRecorder(idle_service.database)
    run, costs = recorder.start_run(clients=["spec", "cursor"]), []
    for count in (110, 330):
        conversation = recorder.save_traces(run, build_traces(count))[0]
        finding = (recorder.conclude_run(run) if is_finished else recorder.get_findings(run))[0].id
        fixed_paths = ("", "/findings", "/runs", "/personas", "/launch", "/playground", "/conversations", "/runs/1")
        paths = {
            path: path for path in (*fixed_paths, "/runs/1/sides", "/runs/1/cell?client=spec", "/runs/1/report.html")
        }
        paths |= {"finding": f"/findings/{finding}", "conversation": f"/conversations/{conversation}"}
        paths |= {"search": f"/conversations?q=order&tool=get_order&rating=2&finding={finding}"}
        cost_meter(paths)
        costs.append(cost_meter(paths))
    # Ids are random, so different conversations are selected as evidence each time.
    assert costs[1] == {name: pytest.approx(cost, abs=8) for name, cost in costs[0].items()}
