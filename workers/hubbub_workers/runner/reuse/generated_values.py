"""Aligns a recorded text with a new one, and carries the values that changed by themselves into reused replies.

A value is accepted only with evidence that the server generated it for this conversation. Any other change is a
difference.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from string import hexdigits
from time import time

from hubbub_workers.runner.reuse.tokens import (
    TOKEN_PATTERN,
    TimeRange,
    Token,
    TokenizedText,
    are_current_timestamps,
    have_same_id_format,
    parse_duration_ms,
)

_CALL_ID_KEY_PATTERN = re.compile(r"(?:x )?(request|trace|correlation|span) id")
_SCRATCH_NAME_PATTERN = re.compile(r"hubbub[\w-]*[0-9a-f]{8}")
"""The check makes up these names for the files and records that it creates."""
_CLOCK_TIME_PATTERN = re.compile(r"\b\d{1,2}:\d\d(?::\d\d)?")
_MIN_ID_FRAGMENT_CHARS = 6


@dataclass(frozen=True)
class CallEvidence:
    """What is known of the tool call that returned a text."""

    old_ms: float = 0
    new_ms: float = 0
    created_id: str | None = None
    """The id of the record that the new call created."""
    created_entity: str | None = None
    """Set if the call created a record."""
    parameter_words: frozenset[str] = frozenset()
    """The words in the names of the server's tools and of their parameters."""


@dataclass(frozen=True)
class TextDifference:
    before: str
    after: str


@dataclass
class GeneratedValues:
    old_range: TimeRange
    started: float
    ids: dict[str, str] = field(default_factory=dict)
    """The new id for each recorded one."""
    replacements: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The new forms of each recorded timestamp and scratch name. In a job, also those of the conversations' ids."""
    durations: set[tuple[str, str, str]] = field(default_factory=set)
    """The key, the recorded value and the new value."""
    _id_keys: set[str] = field(default_factory=set)
    _ambiguous_ids: set[str] = field(default_factory=set)
    """Recorded integer ids that a result also holds with another meaning."""

    def list_pairs(self) -> list[tuple[str, str]]:
        replacements = [(old, new) for old, values in self.replacements.items() for new in values]
        return sorted({*self.ids.items(), *replacements, *((old, new) for _, old, new in self.durations)})

    def add_pairs(self, pairs: Iterable[tuple[str, str]]) -> None:
        for old, new in pairs:
            self.replacements[old].add(new)

    def compare_texts(
        self, old: str, new: str, call: CallEvidence | None = None, earlier_texts: Iterable[str] = ()
    ) -> TextDifference | None:
        """Return the first real difference. `call` is set for a tool result, which `earlier_texts` precede."""
        if old == new and not any(value in old for pair in self.ids.items() for value in pair):
            return None
        old_text, new_text = TokenizedText(old), TokenizedText(new)
        if call:
            self._learn_values(old_text, new_text, call, earlier_texts)
        id_values = {*self.ids, *self.ids.values()}
        for index, (old_part, new_part) in enumerate(zip(old_text.parts, new_text.parts, strict=False)):
            if old_part == new_part and old_part not in id_values:
                continue
            if not (index % 2 and self._is_same_value(old_text.get_token(index), new_part, is_result=bool(call))):
                break
        else:
            if len(old_text.parts) == len(new_text.parts):
                return None
        return TextDifference(old_text.get_excerpt(index), new_text.get_excerpt(index))

    def _learn_values(
        self, old_text: TokenizedText, new_text: TokenizedText, call: CallEvidence, earlier_texts: Iterable[str]
    ) -> None:
        """Record the ids and durations that `call` generated."""
        earlier_tokens: set[str] | None = None
        for index, (old_part, new_part) in enumerate(zip(old_text.parts, new_text.parts, strict=False)):
            if old_part == new_part:
                continue
            if not index % 2:
                return
            old, new = old_text.get_token(index), new_text.get_token(index)
            if _is_call_duration(old, new, call) and _is_single_field(new_text, index):
                self.durations.add((old.key, old.text, new.text))
            elif old.text not in self.ids and _is_generated_id(old, new, call, new_text, index):
                if earlier_tokens is None:
                    earlier_tokens = {token for text in earlier_texts for token in TOKEN_PATTERN.findall(text)}
                if earlier_tokens.isdisjoint((old.text, new.text)) and new.text not in self.ids.values():
                    self.ids[old.text] = new.text
                    if entity := call.created_entity:
                        self._id_keys |= {"id", old.key, entity, f"{entity} id"}

    def _is_same_value(self, old: Token, new: str, *, is_result: bool) -> bool:
        if (old.key, old.text, new) in self.durations or new in self.replacements.get(old.text, ()):
            return True
        if not old.text.isdigit() or old.key in self._id_keys:
            if old.text in self.ids:
                return self.ids[old.text] == new
            if new in self.ids.values():
                return False
        if old.text == new:
            if is_result:
                self._ambiguous_ids.add(new)
            return True
        is_scratch_name = _are_scratch_names(old.text, new)
        if is_scratch_name or are_current_timestamps(old.text, new, self.old_range, TimeRange(self.started, time())):
            self.replacements[old.text].add(new)
            return True
        return False

    def rewrite_text(self, text: str, request_text: str, *, is_structured: bool) -> str | None:
        """Return a reply's `text` with the new values, or None if it uses one in a form that cannot be replaced.

        `request_text` is the new request. `is_structured` is set for JSON whose numbers are ratings and entry numbers.
        """
        if not (self.ids or self.replacements or self.durations):
            return text
        tokenized = TokenizedText(text)
        parts, unchanged_parts = [*tokenized.parts], [*tokenized.parts]
        for index in range(1, len(parts), 2):
            if is_structured and parts[index].isdigit() and re.search(r'(?:":|\[|^,)\s*$', parts[index - 1]):
                continue
            if (new := self._rewrite_token(tokenized.get_token(index), is_structured=is_structured)) is None:
                return None
            if new != parts[index]:
                parts[index], unchanged_parts[index] = new, " "
        return None if self._has_stale_fragment("".join(unchanged_parts), request_text) else "".join(parts)

    def _rewrite_token(self, token: Token, *, is_structured: bool) -> str | None:
        if new_id := self.ids.get(token.text):
            is_certain = token.key in self._id_keys and token.text not in self._ambiguous_ids
            return new_id if is_certain or not token.text.isdigit() else None
        if new_values := self.replacements.get(token.text):
            return next(iter(new_values)) if len(new_values) == 1 and len(token.text) > 5 else None
        number = token.text.rstrip("ms")
        is_time = number != token.text or token.unit.startswith(("ms", "milli", "sec")) or token.unit == "s"
        if not is_structured and (is_time or parse_duration_ms(token) is not None):
            return None if any(old.rstrip("ms") == number for _, old, _ in self.durations) else token.text
        return token.text

    def _has_stale_fragment(self, text: str, request_text: str) -> bool:
        """Whether `text` has part of a recorded id, or a time of day that may come from a recorded timestamp."""
        folded_text = text.casefold()
        for old, new in self.ids.items():
            fragments = [old, old[:_MIN_ID_FRAGMENT_CHARS], old[-_MIN_ID_FRAGMENT_CHARS:]] * (not old.isdigit())
            if any(fragment not in new and fragment.casefold() in folded_text for fragment in fragments):
                return True
            # `T-105` may be quoted as `105`.
            numbers = set(re.findall(r"\d{2,}", old)) - set(re.findall(r"\d+", new)) if len(fragments) > 0 else set()
            if len(numbers) == 1 and not numbers.isdisjoint(TOKEN_PATTERN.findall(text)):
                return True
        return bool(self.replacements) and any(clock not in request_text for clock in _CLOCK_TIME_PATTERN.findall(text))


def _are_scratch_names(old: str, new: str) -> bool:
    """Whether `old` and `new` are scratch names that differ only in their random suffix."""
    return all(map(_SCRATCH_NAME_PATTERN.fullmatch, (old, new))) and old.rstrip(hexdigits) == new.rstrip(hexdigits)


def _is_call_duration(old: Token, new: Token, call: CallEvidence) -> bool:
    """A server cannot have spent longer on a call than the client waited for it. A millisecond allows for rounding."""
    old_ms, new_ms = parse_duration_ms(old), parse_duration_ms(new)
    return old_ms is not None and new_ms is not None and old_ms <= call.old_ms + 1 and new_ms <= call.new_ms + 1


def _is_single_field(text: TokenizedText, index: int) -> bool:
    """Whether the key of the token at `index` occurs once, so that it is not a field of each listed record."""
    return text.parts.count(text.parts[index - 2]) == 1


def _is_generated_id(old: Token, new: Token, call: CallEvidence, text: TokenizedText, index: int) -> bool:
    if not have_same_id_format(old.text, new.text):
        return False
    if match := _CALL_ID_KEY_PATTERN.fullmatch(new.key):
        is_call_id = match[1] not in call.parameter_words and not new.text.isdigit() and len(new.text) >= 8
        if is_call_id and _is_single_field(text, index):
            return True
    if call.created_id is not None:
        return new.text == call.created_id
    # The result is prose, such as "Created task T-105".
    is_labelled = call.created_entity is not None and new.key in (call.created_entity, "id")
    return is_labelled and not text.parts[0].lstrip().startswith(("{", "[")) and _is_single_field(text, index)
