"""Converts each conversation to an OpenTelemetry trace with stable ids, and batches the spans."""

import hashlib
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from itertools import count

from opentelemetry.exporter.otlp.json.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from hubbub.reports.traces.genai_spans import build_span_tree
from hubbub.reports.traces.records import SpanNode, TraceRecord

MAX_BATCH_BYTES = 2**20
_SPAN_OVERHEAD_BYTES = 1000
"""The approximate size of a span, excluding its attribute values."""


def iter_span_batches(records: Iterable[TraceRecord]) -> Iterator[list[ReadableSpan]]:
    batch: list[ReadableSpan] = []
    batch_bytes = 0
    for span in (span for record in records for span in iter_record_spans(record)):
        size = _SPAN_OVERHEAD_BYTES + sum(len(str(value).encode()) for value in (span.attributes or {}).values())
        if batch and batch_bytes + size > MAX_BATCH_BYTES:
            yield batch
            batch, batch_bytes = [], 0
        batch.append(span)
        batch_bytes += size
    if batch:
        yield batch


def iter_otlp_lines(records: Iterable[TraceRecord]) -> Iterator[bytes]:
    """Yield lines in the OTLP file format, in which each line is one request body."""
    return (encode_spans(batch).to_json().encode() + b"\n" for batch in iter_span_batches(records))


_INSTRUMENTATION_SCOPE = InstrumentationScope("hubbub", version("hubbub"))
_RESOURCE = Resource({"service.name": "hubbub", "service.version": version("hubbub")})
_MAX_STATUS_MESSAGE_CHARS = 2000


def iter_record_spans(record: TraceRecord) -> Iterator[ReadableSpan]:
    if record.events:
        yield from _SpanConverter(record).convert_spans(build_span_tree(record), None)


class _SpanConverter:
    def __init__(self, record: TraceRecord) -> None:
        conversation = record.conversation
        self._name, self._span_counter = f"{conversation.id}/{conversation.attempt}", count()
        # Event times are relative to the trace's start, which is derived from the stored end time.
        self._start_nanoseconds = round(
            (conversation.finished or conversation.created).timestamp() * 1e9 - record.events[-1].at * 1e6
        )
        # Backends filter individual spans, so every span has these attributes.
        self._shared_attributes = {
            "gen_ai.conversation.id": conversation.id,
            "session.id": conversation.run_id,
            "hubbub.project": record.project,
            "hubbub.run": record.run_number,
            "hubbub.client": conversation.client,
            "hubbub.persona": conversation.persona,
        }

    def convert_spans(self, node: SpanNode, parent: SpanContext | None) -> Iterator[ReadableSpan]:
        span_id = _derive_id(f"{self._name}/{next(self._span_counter)}", 8)
        context = SpanContext(_derive_id(self._name, 16), span_id, False, TraceFlags(TraceFlags.SAMPLED))
        attributes = {**self._shared_attributes, **node.attributes, "error.type": node.error and node.error[0]}
        yield ReadableSpan(
            node.name,
            context,
            parent,
            resource=_RESOURCE,
            instrumentation_scope=_INSTRUMENTATION_SCOPE,
            kind=SpanKind.CLIENT if node.remote else SpanKind.INTERNAL,
            attributes={key: value for key, value in attributes.items() if value is not None},
            events=[
                Event("gen_ai.evaluation.result", score, self._to_epoch_nanoseconds(node.end)) for score in node.scores
            ],
            status=Status(StatusCode.ERROR, node.error[1][:_MAX_STATUS_MESSAGE_CHARS]) if node.error else Status(),
            start_time=self._to_epoch_nanoseconds(node.start),
            end_time=self._to_epoch_nanoseconds(node.end),
        )
        for child in node.children:
            yield from self.convert_spans(child, context)

    def _to_epoch_nanoseconds(self, ms: float) -> int:
        return self._start_nanoseconds + round(max(ms, 0) * 1e6)


def _derive_id(name: str, size: int) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:size])
