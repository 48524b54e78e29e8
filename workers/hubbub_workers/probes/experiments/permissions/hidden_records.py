"""Compares the identities' lists, to find the records that a restricted identity cannot list."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from hubbub import Json
from hubbub.core.json_codec import format_json
from hubbub.schemas.events import ToolCallEvent
from hubbub_workers.inspection.records import find_field, flatten_record
from hubbub_workers.inspection.stored_values import contains_text, is_equivalent, is_metadata_field
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.probes.arguments.resolved_schema import resolve_input_schema
from hubbub_workers.probes.experiments.results import InconclusiveError
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes.entities import CallTemplate, EntityTools
from hubbub_workers.probes.experiments.writes.listing import Listing, find_query_argument, read_listing
from hubbub_workers.probes.experiments.writes.record_store import RecordStore

_MAX_IDENTITIES = 5
_MAX_LISTERS = 4
_MAX_OWNER_PAGES = 2
_MAX_FILTER_VARIANTS = 8
_MAX_SAMPLED_RECORDS = 4
_MIN_DISTINCTIVE_CHARS = 6
_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d")
_LISTINGS: WeakKeyDictionary[ExperimentSession, dict[tuple[str | None, str], Listing]] = WeakKeyDictionary()
"""By identity and call, so that the experiments of one pass share each listing."""


@dataclass
class HiddenRecord:
    record_id: Any
    owner: str | None
    """An identity that can list it, or None for the server's own credentials."""
    distinctive_values: dict[str, str]
    """Its texts that occur in no other listed record, by field."""

    @property
    def owner_label(self) -> str:
        return f"`{self.owner}`" if self.owner else "the server's own credentials"

    def find_exposed_fields(self, content: Any, arguments: Any = ()) -> list[str]:
        """The fields whose value occurs in `content`, unless it is an echo of `arguments`."""
        return [
            field
            for field, value in self.distinctive_values.items()
            if _contains_value(content, value) and not _contains_value(arguments, value)
        ]


@dataclass
class RestrictedView:
    """What one restricted identity lists, and what only others list."""

    session: ExperimentSession
    """It calls as the restricted identity."""
    listers: list[CallTemplate]
    tools: EntityTools
    visible_ids: list[Any]
    hidden_records: list[HiddenRecord]
    list_call: ToolCallEvent

    def sample_hidden_records(self) -> list[HiddenRecord]:
        """A few records from across the list, since a check may be missing only for some owners or states."""
        step = max(1, len(self.hidden_records) // _MAX_SAMPLED_RECORDS)
        return self.hidden_records[::step][:_MAX_SAMPLED_RECORDS]

    async def can_list(self, record: HiddenRecord) -> bool:
        """Whether a query or a filter makes one of the identity's lists show `record`."""
        store = RecordStore(self.session, self.tools)
        for lister in self.listers:
            for variant in build_list_variants(self.session, lister, record):
                listing = await read_listing(self.session, lister.tool, lister.arguments | variant)
                if any(store.has_id(listed, record.record_id) for listed in listing.records):
                    return True
        return False


def get_restricted_identities(session: ExperimentSession) -> list[str]:
    return [name for name, identity in session.suite.identities.items() if identity.restricted][:_MAX_IDENTITIES]


def build_list_variants(session: ExperimentSession, lister: CallTemplate, record: HiddenRecord) -> list[Json]:
    """The arguments that could make `lister` show `record`: a query for its text, and each flag and enum value."""
    query_argument = find_query_argument(session, lister)
    texts = sorted(record.distinctive_values.values(), key=len)[-1:]
    variants: list[Json] = [{query_argument: text} for text in texts if query_argument]
    for name, field in resolve_input_schema(session.get_tool(lister.tool)).fields.items():
        variants += [{name: value} for value in ([True] if field.type == "boolean" else field.choices)]
    return variants[:_MAX_FILTER_VARIANTS]


async def iter_restricted_views(
    session: ExperimentSession, tools: EntityTools, excluded_tool: str | None = None
) -> AsyncIterator[RestrictedView]:
    """The view of each restricted identity that has hidden records, through the list tools except `excluded_tool`.

    Raises InconclusiveError if there is none.
    """
    listers = [lister for lister in tools.listers[:_MAX_LISTERS] if lister.tool != excluded_tool]
    reason, has_view = f"No {tools.noun} is listed only to identities other than a restricted one.", False
    for identity in get_restricted_identities(session):
        try:
            view = await _build_view(session, tools, listers, identity)
        except InconclusiveError as error:
            reason = str(error)
            continue
        if view.hidden_records:
            has_view = True
            yield view
    if not has_view:
        raise InconclusiveError(reason)


async def _build_view(
    session: ExperimentSession, tools: EntityTools, listers: list[CallTemplate], identity: str
) -> RestrictedView:
    store = RecordStore(session, tools)
    listings = [await _read_cached_listing(session, identity, lister) for lister in listers]
    list_calls = [listing.first_call for listing in listings if listing.first_call]
    if not list_calls or any(listing.first_call and not listing.is_complete for listing in listings):
        raise InconclusiveError(f"The complete list of each {tools.noun} that {identity} may see could not be read.")
    visible_records = [record for listing in listings for record in listing.records]
    visible_ids = [store.get_record_id(record) for record in visible_records]
    visible_text = format_json(
        [call.result for listing in listings for call in {id(c): c for c in listing.calls}.values()]
    )
    known_ids = {str(None), *map(str, visible_ids)}
    hidden_records: list[HiddenRecord] = []
    for owner in [None, *(name for name in session.suite.identities if name != identity)][:_MAX_IDENTITIES]:
        for lister in listers if not hidden_records else ():
            with suppress(InconclusiveError):
                records = (await _read_cached_listing(session, owner, lister)).records
                for record in records:
                    if str(record_id := store.get_record_id(record)) not in known_ids and not _is_public(record):
                        known_ids.add(str(record_id))
                        values = _find_distinctive_values(record, record_id, records, visible_text)
                        hidden_records.append(HiddenRecord(record_id, owner, values))
    restricted_session = session.copy_with_identity(identity)
    return RestrictedView(restricted_session, listers, tools, visible_ids, hidden_records, list_calls[0])


async def _read_cached_listing(session: ExperimentSession, identity: str | None, lister: CallTemplate) -> Listing:
    """Only a restricted identity's list must be complete. Fewer of the others' records are copied into the trace."""
    listings, key = _LISTINGS.setdefault(session, {}), (identity, format_json([lister.tool, lister.arguments]))
    if key not in listings:
        limits = {} if identity in get_restricted_identities(session) else {"max_pages": _MAX_OWNER_PAGES}
        listings[key] = await read_listing(
            session.copy_with_identity(identity), lister.tool, lister.arguments, **limits
        )
    return listings[key]


def _find_distinctive_values(record: Json, record_id: Any, records: list[Json], visible_text: str) -> dict[str, str]:
    return {
        path: value
        for path, value in flatten_record(record).items()
        if isinstance(value, str)
        and len(value) >= _MIN_DISTINCTIVE_CHARS
        and not (is_metadata_field(path) or _DATE_PATTERN.match(value))
        and (path.startswith("#") or not contains_term(value, record_id))
        and not _contains_value(visible_text, value)
        and sum(other.get(path) == value for other in records) <= 1
    }


def _contains_value(content: Any, value: str) -> bool:
    return contains_text(content, value) or contains_text(content, format_json(value)[1:-1])


def _is_public(record: Json) -> bool:
    flag_path = find_field(record, "public") or find_field(record, "is_public")
    visibility = record.get(find_field(record, "visibility") or "")
    return is_equivalent(True, record.get(flag_path or "")) or str(visibility).casefold() == "public"
