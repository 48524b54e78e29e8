"""Converts the changes that clients make to a server's output into the fields of a detection."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from hubbub.schemas.clients.facts import GRADE_DESCRIPTIONS, get_max_severity
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.detections import SEVERITIES, Detection, Severity
from hubbub.schemas.events import ClientChange
from hubbub.suite_files.clients.registry import select_profiles
from hubbub_workers.detectors.trace_index import TraceIndex

_REPORTED_FACT_SUFFIX = f" (this is based on {GRADE_DESCRIPTIONS['report']})"
_LOSS_SCOPES = ("call", "tool", "server", "chat")


def summarize_client_changes(
    changes: Mapping[str, ClientChange], max_severity: Severity, preface: str = ""
) -> dict[str, Any]:
    """The severity, clients, loss and detail for one cause, from `changes` by client name.

    The severity is limited by `max_severity` and by the best evidence grade among the changes.
    """
    supported_severity = max((get_max_severity(change.grade) for change in changes.values()), key=SEVERITIES.index)
    clients_by_detail = defaultdict(list)
    for client, change in changes.items():
        clients_by_detail[change.detail, change.grade == "report"].append(client)
    sentences = [
        f"In {', '.join(clients)}, {detail}{_REPORTED_FACT_SUFFIX if reported else ''}."
        for (detail, reported), clients in clients_by_detail.items()
    ]
    losses = [change.lost for change in changes.values() if change.lost in _LOSS_SCOPES]
    return {
        "severity": min(max_severity, supported_severity, key=SEVERITIES.index),
        "clients": list(changes),
        "loss_scope": max(losses, key=_LOSS_SCOPES.index, default=None),
        "detail": " ".join([preface, *sentences]).strip(),
    }


def exclude_tolerant_clients(
    trace_index: TraceIndex, detection: Detection, is_tolerant: Callable[[ClientProfile], bool]
) -> Detection:
    """Restricts `detection`, a protocol violation, to the clients that are not known to tolerate it.

    If the trace's clients all tolerate it, it names the suite's other clients. If those do too, it is a warning.
    """
    tolerant_clients = [name for name, profile in trace_index.profiles.items() if is_tolerant(profile)]
    if affected_clients := [name for name in detection.clients if name not in tolerant_clients]:
        return replace(detection, clients=affected_clients)
    suite_profiles = select_profiles(trace_index.suite)
    if affected_clients := [name for name, profile in suite_profiles.items() if not is_tolerant(profile)]:
        return replace(detection, clients=affected_clients, loss_scope=None)
    detail = f"{detection.detail} The selected clients tolerate it, but it violates the protocol."
    return replace(detection, severity="warning", detail=detail, loss_scope=None)
