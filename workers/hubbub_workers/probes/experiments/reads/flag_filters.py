"""Finds the field that shows that a boolean argument, such as `in_stock_only` or `hide_done`, must remove a record."""

from hubbub import Json
from hubbub_workers.inspection.identifiers import build_word_set, contains_any_word, split_identifier
from hubbub_workers.inspection.records import flatten_record
from hubbub_workers.inspection.stored_values import parse_number

_SELECTING_WORDS = build_word_set("only has in")
_EXCLUDING_WORDS = build_word_set("hide exclude omit")
_FIELD_AFFIXES = build_word_set("is has in count quantity qty")
_STATE_WORDS = build_word_set("status state stage")
_NEGATION_PREFIXES = ("un", "in", "non")


def find_flag_field(flag: str, records: list[Json]) -> str | None:
    """A field in which `records` differ so that some of them cannot be listed if `flag` is true."""
    words = split_identifier(flag)
    subject = "".join(word for word in words if word not in _SELECTING_WORDS | _EXCLUDING_WORDS | _FIELD_AFFIXES)
    is_excluding = contains_any_word(flag, _EXCLUDING_WORDS)
    if not subject or not (is_excluding or contains_any_word(flag, _SELECTING_WORDS)):
        return None
    opposites = {prefix + subject for prefix in _NEGATION_PREFIXES} | {subject.removeprefix("un")} - {subject}
    rows = [flatten_record(record) for record in records]
    for field in rows[0] if rows else ():
        values = [row.get(field) for row in rows]
        field_subject = "".join(word for word in split_identifier(field) if word not in _FIELD_AFFIXES)
        if field_subject in {subject, *opposites} and {True, False} <= set(map(_parse_truth_value, values)):
            return field
        if not _STATE_WORDS.isdisjoint(split_identifier(field)[-1:]):
            states = {"".join(split_identifier(value)) for value in values if isinstance(value, str)}
            # `open_only` may include `in_progress`, so another state is no evidence unless it is the opposite.
            if len(states) > 1 and not states.isdisjoint({subject} if is_excluding else opposites):
                return field
    return None


def _parse_truth_value(value: object) -> bool | None:
    """None unless `value` is a boolean or a count. A null or negative count may mean that it is not tracked."""
    if isinstance(value, bool):
        return value
    number = parse_number(value)
    return None if number is None or number < 0 else number > 0
