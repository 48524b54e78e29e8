"""Reads all pages of a list tool, to decide whether it lists a record."""

from dataclasses import dataclass, field
from typing import Any

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.schemas.events import ToolCallEvent
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.records import find_id_field, read_record_list, read_records
from hubbub_workers.inspection.stored_values import parse_number
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema, resolve_input_schema
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes.entities import CallTemplate

MAX_PAGES = 20
_MAX_PAGE_SIZE = 100
_LIMIT_WORDS = build_word_set("limit size per max count top first take")
_OFFSET_WORDS = build_word_set("offset skip start")
_CURSOR_WORDS = build_word_set("cursor token after")
_QUERY_WORDS = build_word_set("query q search text term keyword contains")


@dataclass
class Listing:
    records: list[Json] = field(default_factory=list)
    calls: list[ToolCallEvent] = field(default_factory=list)
    """The call that returned each of `records`."""
    first_call: ToolCallEvent | None = None
    """None if the first call failed."""
    is_complete: bool = False


def find_query_argument(session: ExperimentSession, lister: CallTemplate) -> str | None:
    fields = resolve_input_schema(session.get_tool(lister.tool)).fields
    return next((name for name in fields if fields[name].is_free_text and contains_any_word(name, _QUERY_WORDS)), None)


async def read_listing(session: ExperimentSession, tool: str, arguments: Json, max_pages: int = MAX_PAGES) -> Listing:
    """Call `tool` with the largest page size, and follow its cursor, offset or page number."""
    fields = resolve_input_schema(session.get_tool(tool)).fields
    listing = Listing()
    seen_records: set[str] = set()
    page_arguments: Json | None = arguments | _build_page_size(fields)
    for page_index in range(max_pages):
        call = await session.call_tool(tool, page_arguments)
        if not session.has_succeeded(call) and page_index == 0 and page_arguments != arguments:
            call = await session.call_tool(tool, page_arguments := arguments)
        if not session.has_succeeded(call):
            break
        listing.first_call = listing.first_call or call
        record_list = read_record_list(call)
        # Without a list, labelled text is a record only if it has an id. Otherwise it may echo the query.
        records = [record for record in read_records(call) if record_list or find_id_field([record])]
        new_records = [record for record in records if format_json(record) not in seen_records]
        seen_records.update(map(format_json, new_records))
        listing.records += new_records
        listing.calls += [call] * len(new_records)
        envelope = record_list.envelope if record_list else {}
        total = _find_total(envelope)
        page_arguments = _build_next_page(fields, page_arguments or {}, envelope, len(listing.records))
        if not new_records or page_arguments is None or total == len(listing.records):
            listing.is_complete = (total or 0) <= len(listing.records) and not (new_records and _has_more(envelope))
            break
    return listing


def _build_page_size(fields: dict[str, ResolvedSchema]) -> Json:
    for name, schema in fields.items():
        words = set(split_identifier(name))
        if _is_number(schema) and words & _LIMIT_WORDS and words <= _LIMIT_WORDS | {"page", "result", "item"}:
            return {name: int(min(schema.get_numeric_keyword("maximum") or _MAX_PAGE_SIZE, _MAX_PAGE_SIZE))}
    return {}


def _build_next_page(fields: dict[str, ResolvedSchema], arguments: Json, envelope: Json, count: int) -> Json | None:
    for name, schema in fields.items():
        if contains_any_word(name, _CURSOR_WORDS) and (cursor := _find_next_cursor(envelope)) is not None:
            return arguments | {name: cursor}
        if _is_number(schema) and contains_any_word(name, _OFFSET_WORDS):
            return arguments | {name: count}
        if _is_number(schema) and (words := split_identifier(name))[:1] == ("page",) and _LIMIT_WORDS.isdisjoint(words):
            first_page = schema.get_numeric_keyword("default")
            if first_page is None:
                first_page = 0 if schema.get_numeric_keyword("minimum") == 0 else 1
            return arguments | {name: int(parse_number(arguments.get(name, first_page)) or 0) + 1}
    return None


def _find_next_cursor(envelope: Json) -> Any:
    paths = [path for path, value in envelope.items() if type(value) in (str, int) and value != ""]
    cursor_paths = [path for path in paths if {"next", "cursor"} & set(split_identifier(path))]
    cursor_paths.sort(key=lambda path: not {"next", "end"} & set(split_identifier(path)))
    return envelope[cursor_paths[0]] if cursor_paths else None


def _find_total(envelope: Json) -> float | None:
    paths = (path for path in envelope if "total" in (words := split_identifier(path)) and "page" not in words)
    return next((parse_number(envelope[path]) for path in paths), None)


def _has_more(envelope: Json) -> bool:
    return any(
        value is True and {"more", "next", "truncated"} & set(split_identifier(path))
        for path, value in envelope.items()
    )


def _is_number(schema: ResolvedSchema) -> bool:
    return schema.type in ("integer", "number")
