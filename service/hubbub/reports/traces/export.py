"""Serialises trace records in the two export formats, both of which are JSON Lines."""

from collections.abc import Iterable, Iterator
from typing import Literal

from hubbub.reports.traces.records import TraceRecord

TraceExportFormat = Literal["jsonl", "otlp"]
JSON_LINES_MEDIA_TYPE = "application/jsonl"


def iter_export_lines(records: Iterable[TraceRecord], format: TraceExportFormat) -> Iterator[bytes]:
    if format == "jsonl":
        return (record.model_dump_json().encode() + b"\n" for record in records)
    # Imported here, so that only OTLP exports load the OpenTelemetry SDK.
    from hubbub.reports.traces.otlp import iter_otlp_lines

    return iter_otlp_lines(records)
