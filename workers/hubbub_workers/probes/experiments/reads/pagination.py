"""Tests whether consecutive pages join up, for offsets, page numbers and cursors."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from hubbub import Json
from hubbub.core.text import format_count, format_excerpt, format_final_quote
from hubbub.schemas.events import ToolCallEvent
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub.schemas.trace import get_result_text
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.message_patterns import RATE_LIMIT_OR_AUTH_PATTERN
from hubbub_workers.inspection.records import flatten_record, read_payloads
from hubbub_workers.inspection.text import format_name_list
from hubbub_workers.probes.experiments.reads.argument_roles import PAGING_ROLES, find_roles
from hubbub_workers.probes.experiments.reads.limits import choose_limit
from hubbub_workers.probes.experiments.reads.listings import Listing, ListReader, iter_list_tools
from hubbub_workers.probes.experiments.results import InconclusiveError, confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession

_REFERENCE_LIMIT = 30
_MAX_PAGE_COUNT = 6
_MAX_FOOTER_CHARS = 1000
_TOTAL_PATTERN = re.compile(r"total(?: count| result| item| record| row| match| hit)?")
_HAS_MORE_PATTERN = re.compile(r"has (?:more|next)(?: \w+)?|more")
_CURSOR_WORDS = build_word_set("cursor token continuation marker after next")
_FORWARD_WORDS = build_word_set("next end after continuation")
_NON_CURSOR_WORDS = build_word_set("prev previous before start current has url link sync count")
_ZERO_BASED_PATTERN = re.compile(r"(?:0|zero)[- ](?:based|indexed)|(?:from|at) (?:0|zero)", re.IGNORECASE)
_ONE_BASED_PATTERN = re.compile(r"(?:1|one)[- ](?:based|indexed)|(?:from|at) (?:1|one)\b", re.IGNORECASE)
_FIXES = {
    "offset": "Skip exactly `{name}` records of a stable order, so that each page starts after the previous one.",
    "page": "Start page `{name}` directly after the last record of the previous page, in a stable order.",
    "cursor": "Accept the returned `{name}`, and resume directly after the last returned record. Break ties by id.",
}


@dataclass
class _Traversal:
    """Consecutive pages, starting with the first."""

    pages: list[Listing] = field(default_factory=list)
    has_ended: bool = False
    """Whether the server indicated that the last of `pages` is the final one."""
    is_stuck: bool = False
    """Whether the last of `pages` equals the page before it."""
    rejected_call: ToolCallEvent | None = None

    @property
    def keys(self) -> list[str]:
        return [key for page in self.pages for key in page.keys]


def form_pagination_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    for tool in iter_list_tools(session):
        roles = find_roles(tool.model.definition)
        for role in PAGING_ROLES:
            if role in roles:
                yield tool.build_hypothesis("pagination-broken", role, roles[role].name)


async def run_pagination_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    return await _PaginationExperiment(session, hypothesis).run_experiment()


class _PaginationExperiment:
    """Compares small pages with one large page. Order is not compared, since a page may be returned in reverse."""

    def __init__(self, session: ExperimentSession, hypothesis: Hypothesis) -> None:
        self._session, self._reader = session, ListReader(session, hypothesis)
        self._role, self._name = hypothesis.variant, hypothesis.argument
        definition = session.tools[self._reader.tool]
        self._argument, self._limit = self._reader.get_argument(self._name), find_roles(definition).get("limit")
        self._page_arguments: Json = {}
        self._page_size = 0
        self._first_position = 0

    async def run_experiment(self) -> ExperimentResult:
        if self._reader.has_confirmed("limit"):
            raise InconclusiveError("The page size is not applied, which is reported separately.")
        if result := await self._find_skipped_first_page():
            return result
        reference = await self._fetch_reference()
        if len(set(reference.keys)) < max(len(reference.keys), 2):
            raise InconclusiveError(f"{self._reader.tool} lists too few distinct records to compare pages.")
        first_page = await self._fetch_first_page(reference)
        traversal = await self._traverse_pages(first_page, reference)
        if not (problem := self._find_problem(traversal, reference) or await self._find_shift_problem(traversal)):
            if sum(bool(page.records) for page in traversal.pages) < 2 and (self._role != "offset" or self._limit):
                raise InconclusiveError(f"{self._reader.tool} returned only one page.")
            return refute_hypothesis(
                "The pages join up with no gap or repeat.", [page.call for page in traversal.pages]
            )
        # Records that are added or reordered between calls also cause gaps and repeats.
        repeated = await self._traverse_pages(await self._reader.require_stable(first_page), reference)
        await self._reader.require_stable(reference)
        if repeated.keys != traversal.keys or bool(repeated.rejected_call) != bool(traversal.rejected_call):
            raise InconclusiveError(f"Identical calls to {self._reader.tool} return different records.")
        return confirm_hypothesis(
            title=f"{self._reader.tool} {problem[0]} when paged with `{self._name}`",
            detail=f"{problem[1]} A second pass gave the same pages.",
            fix=_FIXES[self._role].format(name=self._name),
            evidence=[*(page.call for page in traversal.pages), *filter(None, [traversal.rejected_call])],
            control=[reference.call],
        )

    async def _find_skipped_first_page(self) -> ExperimentResult | None:
        """If the offset is `page * size` for pages from 1, page 1 of size 2 equals pages 2 and 3 of size 1."""
        limit = self._limit
        if self._role != "page" or not self._is_one_based() or not limit or choose_limit(limit, 1) != 1:
            return None

        async def fetch_page(position: int, size: int) -> Listing:
            return await self._reader.fetch_listing({self._name: position, limit.name: size})

        with suppress(InconclusiveError):
            first, control = await fetch_page(1, 2), await fetch_page(1, 1)
            if len(control.keys) != 1 or control.keys[0] in first.keys:
                return None
            later_pages = [await fetch_page(2, 1), await fetch_page(3, 1)]
            if not first.keys or first.keys != [key for page in later_pages for key in page.keys]:
                return None
            await self._reader.require_stable(control)
            return confirm_hypothesis(
                title=f"{self._reader.tool} skips its first page when paged with `{self._name}`",
                detail=f"With `{limit.name}` 2, page 1 has the records that pages 2 and 3 have with `{limit.name}` 1. "
                f"So page 1 starts after `{limit.name}` records.",
                fix=f"Compute the offset as (`{self._name}` - 1) * `{limit.name}`.",
                evidence=[page.call for page in (first, *later_pages)],
                control=[control.call],
            )
        return None

    def _is_one_based(self) -> bool:
        declared = [self._argument.get_numeric_keyword(keyword) for keyword in ("default", "minimum")]
        return 1 in declared or bool(_ONE_BASED_PATTERN.search(self._argument.description))

    async def _fetch_reference(self) -> Listing:
        if self._limit and (limit := choose_limit(self._limit, _REFERENCE_LIMIT)):
            arguments = self._reader.build_arguments({self._limit.name: limit})
            if self._session.has_succeeded(call := await self._session.call_tool(self._reader.tool, arguments)):
                return self._reader.read_listing(call)
        return await self._reader.fetch_listing({})

    async def _fetch_first_page(self, reference: Listing) -> Listing:
        """Also sets the page size, and the position that the first page has."""
        page, self._page_size = reference, len(reference.records)
        # Three pages cover the reference, and the last one is partial.
        if self._limit and (size := choose_limit(self._limit, min(len(reference.records), _REFERENCE_LIMIT) // 3 + 1)):
            self._page_arguments = {self._limit.name: size}
            page = await self._reader.fetch_listing(self._page_arguments)
            if page.is_unidentified_text and len(page.records) != size:
                raise InconclusiveError(f"Some lines that {self._reader.tool} lists may not be records.")
            self._page_size = max(size, len(page.records))
        if not page.records:
            raise InconclusiveError(f"The first page of {self._reader.tool} has no recognizable record.")
        if self._role == "cursor":
            return page
        description = self._argument.description
        if self._is_one_based():
            self._first_position = 1
        elif not _ZERO_BASED_PATTERN.search(description) and not re.search("offset|skip", self._name, re.IGNORECASE):
            self._first_position = int((await self._fetch_page(1)).keys == page.keys)
        is_explicit = self._first_position or self._name in flatten_record(self._reader.base_arguments)
        return await self._fetch_page(self._first_position) if is_explicit else page

    async def _fetch_page(self, position: Any) -> Listing:
        return await self._reader.fetch_listing(self._page_arguments | {self._name: position})

    async def _traverse_pages(self, first_page: Listing, reference: Listing) -> _Traversal:
        traversal = _Traversal([first_page])
        while len(traversal.pages) < _MAX_PAGE_COUNT:
            last_page = traversal.pages[-1]
            position = self._get_next_position(traversal)
            if (
                position is None
                or not last_page.records
                or _find_value(last_page, _HAS_MORE_PATTERN) in (False, "false")
            ):
                traversal.has_ended = True
                break
            is_covered = set(reference.keys) <= set(traversal.keys)
            if not self._argument.is_valid_value(position) or (
                is_covered and self._page_arguments and len(traversal.pages) > 1
            ):
                break
            arguments = self._reader.build_arguments(self._page_arguments | {self._name: position})
            call = await self._session.call_tool(self._reader.tool, arguments)
            if not self._session.has_succeeded(call):
                traversal.rejected_call = call
                break
            traversal.pages.append(page := self._reader.read_listing(call))
            if page.keys == last_page.keys:
                traversal.is_stuck = True
                break
        return traversal

    def _get_next_position(self, traversal: _Traversal) -> Any:
        last_page, page_count = traversal.pages[-1], len(traversal.pages)
        if self._role == "cursor":
            cursor = _find_next_cursor(last_page, self._name)
            return str(cursor) if cursor is not None and self._argument.type == "string" else cursor
        next_position = _find_value(last_page, re.compile(f"next {self._role}"))
        if type(next_position) is int:
            return next_position
        return self._first_position + page_count * (self._page_size if self._role == "offset" else 1)

    def _find_problem(self, traversal: _Traversal, reference: Listing) -> tuple[str, str] | None:
        """The predicate of the finding's title and its detail, or None."""
        pages = traversal.pages[: -1 if traversal.is_stuck else None]
        keys = [key for page in pages for key in page.keys]
        missing = [key for key in reference.keys if key not in keys]
        total = _find_total(pages)
        claims_more = _find_value(pages[-1], _HAS_MORE_PATTERN) in (True, "true")
        has_more = bool(missing) or claims_more or (total or 0) > len(keys)
        if repeated := _find_repeated_keys(pages, reference):
            return "repeats records", f"{_describe_keys(repeated)} appeared on more than one page."
        # A server may answer a position past the end with the last page, or with an error.
        if traversal.is_stuck and has_more and (len(pages) == 1 or self._role == "cursor"):
            position = format_excerpt(traversal.pages[-1].get_argument_value(self._name), 60)
            return "does not advance", f"More records exist, but `{self._name}` {position} returned the previous page."
        if traversal.rejected_call and self._role == "cursor" and has_more:
            return self._describe_rejected_cursor(traversal.rejected_call)
        if self._role == "cursor" and not claims_more and not any(page.records for page in pages[1:]):
            return None
        if missing and (traversal.has_ended or len(keys) >= len(reference.keys)):
            detail = f"Pages of {self._page_size} omit {_describe_keys(missing)}, which a single larger page includes."
            return "skips records", detail
        page_count = sum(bool(page.records) for page in pages)
        # A total may include records that the caller cannot see, but then not every page before the last is full.
        is_full = all(len(page.records) == self._page_size for page in pages[: page_count - 1])
        if (
            total
            and traversal.has_ended
            and page_count > 1
            and is_full
            and 0 < total - len(keys) <= max(page_count, self._page_size)
        ):
            return "skips records", f"It reports a total of {total}, but all its pages together have {len(keys)}."
        return None

    def _describe_rejected_cursor(self, call: ToolCallEvent) -> tuple[str, str] | None:
        message = get_result_text(call)
        other_names = (path.rpartition(".")[2] for path in flatten_record(call.arguments) if path != self._name)
        if RATE_LIMIT_OR_AUTH_PATTERN.search(message) or any(name in message for name in other_names):
            return None
        return (
            "rejects its own cursor",
            f"For the cursor of the previous page it returned {format_final_quote(message)}",
        )

    async def _find_shift_problem(self, traversal: _Traversal) -> tuple[str, str] | None:
        """With a fixed page size there is no larger page to compare with, but skipping one record must drop one."""
        if self._role != "offset" or self._page_arguments or traversal.pages[0].is_unidentified_text:
            return None
        first_page, shifted = traversal.pages[0], await self._fetch_page(self._first_position + 1)
        dropped = [key for key in first_page.keys if key not in shifted.keys]
        if len(dropped) == 1 or not shifted.records:
            return None
        await self._reader.require_stable(shifted)
        if not dropped:
            return "does not advance", f"`{self._name}` {self._first_position + 1} returned the first page's records."
        if len(dropped) == len(first_page.keys):
            return None
        return "skips records", f"Raising `{self._name}` by 1 skipped {format_count(len(dropped), 'record')}."


def _find_repeated_keys(pages: list[Listing], reference: Listing) -> list[str]:
    """The keys on several `pages`. Equal records without ids count only on the pages that `reference` covers."""
    if not reference.id_field:
        covered_pages = takewhile(lambda page: set(page.keys) <= set(reference.keys), pages)
        pages = list(covered_pages) if len(reference.keys) > len(pages[0].keys) else []
    page_counts = Counter(key for page in pages for key in dict.fromkeys(page.keys))
    return [key for key, page_count in page_counts.items() if page_count > 1]


def _describe_keys(keys: list[str]) -> str:
    return f"{format_count(len(keys), 'record')} ({format_name_list(keys)})"


def _find_value(page: Listing, name_pattern: re.Pattern[str]) -> Any:
    """The first value outside the list whose name matches `name_pattern`."""
    for path, value in page.envelope.items():
        if name_pattern.fullmatch(" ".join(split_identifier(path.rpartition(".")[2]))):
            return value
    return None


def _find_total(pages: list[Listing]) -> int | None:
    """The total number of records, if all `pages` report the same one."""
    totals = {str(_find_value(page, _TOTAL_PATTERN)) for page in pages if page.records}
    return int(total) if len(totals) == 1 and re.fullmatch(r"[0-9]{1,9}", total := totals.pop()) else None


def _find_next_cursor(page: Listing, argument: str) -> Any:
    ranks, argument_name = {}, argument.rpartition(".")[2]
    for path, value in page.envelope.items():
        name = path.rpartition(".")[2]
        if not (contains_any_word(name, _CURSOR_WORDS) or name == argument_name) or contains_any_word(
            name, _NON_CURSOR_WORDS
        ):
            continue
        is_forward = contains_any_word(path, _FORWARD_WORDS) and name != argument_name
        # A field that is named like the argument may only echo it.
        if is_forward or value != page.get_argument_value(argument):
            ranks[path] = (not is_forward, set(split_identifier(argument)).isdisjoint(split_identifier(name)))
    cursor = page.envelope[min(ranks, key=ranks.__getitem__)] if ranks else _find_cursor_in_prose(page, argument)
    is_usable = (
        type(cursor) in (str, int) and str(cursor).lower() not in ("", "none", "null") and "://" not in str(cursor)
    )
    return cursor if is_usable else None


def _find_cursor_in_prose(page: Listing, argument: str) -> str | None:
    """The value in a closing sentence such as `For more results, pass cursor="abc".`"""
    if not all(isinstance(payload, str) for payload in read_payloads(page.call)):
        return None
    pattern = rf"""\b{re.escape(argument)}["'`]?(?:\s?[:=]\s?["'`]?| ["'`])([\w+/=:.-]*[\w=])"""
    cursors = re.findall(pattern, get_result_text(page.call)[-_MAX_FOOTER_CHARS:], re.IGNORECASE)
    return next((cursor for cursor in reversed(cursors) if cursor != page.get_argument_value(argument)), None)
