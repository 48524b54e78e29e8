"""Reads what real clients did in a check. For a native client, that replaces the prediction of its profile."""

from collections.abc import Iterator

from hubbub import Json
from hubbub.schemas.detections import Detection
from hubbub.schemas.events import ClientChange
from hubbub.schemas.note_topics import NoteTopic
from hubbub.suite_files.clients.native import is_native_client
from hubbub_workers.detectors.trace_index import TraceIndex

_MAX_LISTED_CHANGES = 10


def get_measured_catalogue_changes(trace_index: TraceIndex, client: str) -> list[ClientChange] | None:
    """None if the changes must be predicted from the profile of `client`."""
    if capture := _find_capture(trace_index, client):
        return _parse_changes(capture["changes"])
    # The main trace has the capture of this catalogue.
    return [] if is_native_client(client) and trace_index.get_notes(NoteTopic.HANDSHAKE) else None


def get_measured_result_changes(trace_index: TraceIndex, client: str) -> dict[int, list[ClientChange]] | None:
    """The changes to each replayed result, by its call's `seq`. None if the trace has no capture of `client`."""
    capture = _find_capture(trace_index, client)
    return {int(seq): _parse_changes(entries) for seq, entries in capture["results"].items()} if capture else None


def detect_capture_summaries(trace_index: TraceIndex) -> Iterator[Detection]:
    """A note for each real client, which also lists the changes that are no fault of the server."""
    key_prefix = "handshake-capture" if trace_index.get_notes(NoteTopic.HANDSHAKE) else "capture"
    for note in trace_index.get_notes(NoteTopic.NATIVE_CAPTURE):
        entries = [*note.data["changes"], *(entry for changes in note.data["results"].values() for entry in changes)]
        entries.sort(key=lambda entry: not entry["lost"])
        lines = list(dict.fromkeys(f"{entry['tool'] or 'The server'}: {entry['detail']}." for entry in entries))
        if (omitted_count := len(lines) - _MAX_LISTED_CHANGES) > 0:
            lines[_MAX_LISTED_CHANGES:] = [f"The trace has {omitted_count:,} more."]
        yield trace_index.build_server_detection(
            "advice",
            "note",
            [note],
            key=f"{key_prefix}-{note.data['client']}",
            clients=[note.data["client"]],
            title=note.text,
            detail="\n".join(lines) or "The client made no change that affects the model.",
            fix="None is needed for this note. A change that harms the model's use of a tool is a separate finding.",
        )


def _find_capture(trace_index: TraceIndex, client: str) -> Json | None:
    if not is_native_client(client):
        return None
    notes = trace_index.get_notes(NoteTopic.NATIVE_CAPTURE)
    return next((note.data for note in notes if note.data["client"] == client), None)


def _parse_changes(entries: list[Json]) -> list[ClientChange]:
    return [ClientChange(**entry) for entry in entries]
