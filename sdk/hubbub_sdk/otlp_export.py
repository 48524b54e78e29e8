"""Posts spans to an OTLP/HTTP endpoint. The service has no such route, so no API caller can make it contact a URL."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

import requests
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace.export import SpanExportResult

from hubbub.core.errors import HubbubError, InvalidInputError
from hubbub.core.http import find_url_error
from hubbub.reports.traces.otlp import iter_span_batches
from hubbub.reports.traces.records import TraceRecord

EXPORT_TIMEOUT_SECONDS = 30
"""The timeout of one batch, including its retries."""
_TRACES_PATH = "/v1/traces"


def post_spans(endpoint: str, records: Iterable[TraceRecord]) -> int:
    """Post the spans of `records` and return their count. Raise `HubbubError` if any span is not accepted."""
    if error_message := find_url_error(endpoint):
        raise InvalidInputError(f"--endpoint: {error_message}")
    url_parts = urlsplit(endpoint)
    url = url_parts._replace(path=url_parts.path.rstrip("/").removesuffix(_TRACES_PATH) + _TRACES_PATH).geturl()
    # The exporter's log duplicates the error below, and prints a malformed header with its credentials.
    logging.getLogger("opentelemetry").setLevel(logging.CRITICAL)
    responses: list[requests.Response] = []
    sent_count = 0
    with requests.Session() as session:
        session.hooks["response"].append(lambda response, **_: responses.append(response))
        exporter = OTLPSpanExporter(url, timeout=EXPORT_TIMEOUT_SECONDS, session=session)
        for batch in iter_span_batches(records):
            responses.clear()
            result = exporter.export(batch)
            error_message = _find_export_error(responses[-1]) if responses else "it cannot be reached"
            if error_message or result is not SpanExportResult.SUCCESS:
                raise HubbubError(
                    f"{url_parts.hostname} stopped accepting spans after {sent_count:,}: "
                    f"{error_message or 'no response'}"
                )
            sent_count += len(batch)
    return sent_count


def _find_export_error(response: requests.Response) -> str | None:
    """Detect the failures that the exporter reports as success: a redirect, an HTML page or a partial success."""
    status, content_type = response.status_code, response.headers.get("content-type", "")
    if status in (401, 403):
        return f"status {status}; put its credentials in OTEL_EXPORTER_OTLP_HEADERS"
    if status >= 300 or "html" in content_type:
        return f"status {status}, {response.headers.get('location') or response.text[:200] or response.reason}"
    export_response = ExportTraceServiceResponse()
    with suppress(DecodeError, json_format.ParseError):
        if "json" in content_type:
            json_format.Parse(response.text, export_response, ignore_unknown_fields=True)
        else:
            export_response.ParseFromString(response.content)
    partial_success = export_response.partial_success
    return (
        f"it rejected {partial_success.rejected_spans:,}: {partial_success.error_message[:200]}"
        if partial_success.rejected_spans
        else None
    )
