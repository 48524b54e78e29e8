"""Indexes the values in results, so that later probes can use real ids as a model would."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

from hubbub.schemas.events import ToolCallEvent
from hubbub_workers.inspection.identifiers import ID_WORDS, build_word_set, split_identifier
from hubbub_workers.inspection.result_cache import cache_by_recent_result
from hubbub_workers.inspection.result_content import get_leaf_key, get_leaves, get_result_payloads
from hubbub_workers.inspection.text import contains_term
from hubbub_workers.inspection.text_records import LINE_FIELD, parse_text_records
from hubbub_workers.probes.arguments.resolved_schema import ResolvedSchema

_MAX_VALUES_PER_SOURCE = 8
_MAX_SOURCES_PER_WORD = 30
_MAX_VALUE_CHARS = 120
_LABELLED_VALUE_PATTERN = re.compile(r"""([^\W\d]\w{0,30}+)['"*]{0,2} ?[:=][ *]{0,3}['"]?([^\n,;|()\[\]{}'"]{1,80})""")
_ID_PATTERN = re.compile(
    r"\b(?:[0-9a-f]{8}-[0-9a-f-]{27}|[A-Za-z]{1,12}+[-_][A-Za-z0-9_-]{0,30}\d[A-Za-z0-9]{0,30}|[A-Z]{1,5}\d{2,12}"
    r"|[0-9a-f]{12,40}|(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{7,11})\b"
    r"|(?:(?<=[#\[(№])|(?<=\b[Ii][Dd] ))\d{1,12}\b|^\W{0,3}\d{1,12}(?=[.:)|\s])",
    re.MULTILINE,
)
_LIST_ITEM_PATTERN = re.compile(
    r"^(?:[-*•] |\[\w{1,10}\] |(?=\S+$))(\w[\w ./-]{0,80}?|/\S+)(?=$|:| [-–—(])", re.MULTILINE
)
_MARKED_NAME_PATTERN = re.compile(
    r"""^\W{0,6}\d{1,4}[.)] \W{0,3}(\w[\w ./-]{0,60}?)(?=\*|$|:| [-–—(])"""
    r"""|(?:\*\*|`|(?<![\w=(])['"])(\w[\w ./-]{0,60})(?:\*\*|[`'"])(?![\w:])""",
    re.MULTILINE,
)
"""A numbered item, or a bold or quoted term that is not a label."""
_DOCUMENT_PATH_PATTERN = re.compile(r"(?:(?<=\]\()|(?<!\S))[\w/][\w./-]{0,100}\.(?:md|txt|csv)(?![\w.])")
"""The path of a document, as a word or as the target of a Markdown link."""
_NAME_LIST_PATTERN = re.compile(r"\w[\w.-]{0,60}(?:, \w[\w.-]{0,60})+")
_FILE_NAME_PATTERN = re.compile(r"[\w./-]{0,100}\w\.[a-z]{2,4}")
_WORD_PATTERN = re.compile(r"(?!\d{4}-\d\d-|\d+\.\d|0$)\S+")
"""A single word that is not a date, a version or zero."""
_NAME_WORDS = build_word_set("name title label path")
_SECRET_WORDS = build_word_set("secret token password key credential auth hash")
_READ_VERBS = build_word_set("get list search find read fetch show all by of")


class _ValueSource(NamedTuple):
    """A field of one tool's results."""

    tool: str
    key: tuple[str, ...]
    context: frozenset[str]


class ObservedValueIndex:
    def __init__(self) -> None:
        self._values: dict[_ValueSource, list[Any]] = {}
        self._by_word: dict[str, list[_ValueSource]] = defaultdict(list)

    def index_call(self, call: ToolCallEvent) -> None:
        """Index the values in the result of `call`, except echoes of generated arguments."""
        sent_leaves = [] if call.origin == "fixed" else get_leaves(call.arguments)
        sent_texts = {value for _, value in sent_leaves if isinstance(value, str)}
        sent_fields = [(get_leaf_key(path), value) for path, value in sent_leaves]
        argument_fields = _list_usable_fields([call.arguments]) if call.origin == "fixed" else []
        for key, parents, value in (*argument_fields, *_list_result_fields(call)):
            if value not in sent_texts and (key, value) not in sent_fields:
                self._add_value(_build_value_source(call.tool, key, parents), value)
                if key == "name" and _FILE_NAME_PATTERN.fullmatch(str(value)):
                    self._add_value(_ValueSource(call.tool, ("path",), frozenset({"file"})), value)

    def suggest_values(self, schema: ResolvedSchema, tool: str, examples: list[Any]) -> tuple[list[Any], list[Any]]:
        """The likely and the possible values for the argument `schema` of `tool`, each interleaved by source."""
        name = split_identifier(schema.name)
        nouns = (set(name) - ID_WORDS - _NAME_WORDS) or (set(split_identifier(tool)) - _READ_VERBS)
        # On a large server, common words such as "id" index only the first sources. The tool's nouns find the others.
        words = [*name, *nouns, "id", "name", *(word for word in split_identifier(tool) if word not in _READ_VERBS)]
        sources = dict.fromkeys(source for word in words for source in self._by_word.get(word, ()))
        scores = {source: self._score_source(source, schema, nouns, examples) for source in sources}
        ranked = sorted((source for source in sources if scores[source] > 0), key=lambda source: -scores[source])
        likely, possible = (
            [source for source in ranked if scores[source] >= 3][:3],
            [source for source in ranked if scores[source] < 3][:4],
        )
        return self._interleave_values(likely), self._interleave_values(possible)

    def get_references(self, schema: ResolvedSchema, tool: str) -> list[Any]:
        """The suggested values for the argument `schema` of `tool`, then every id, name and single word."""
        other_sources = sorted(self._values, key=lambda source: (ID_WORDS | _NAME_WORDS).isdisjoint(source.key))
        words = [value for value in self._interleave_values(other_sources) if _WORD_PATTERN.fullmatch(str(value))]
        return [*chain(*self.suggest_values(schema, tool, [])), *words[:_MAX_SOURCES_PER_WORD]]

    def get_samples(self, tools: set[str]) -> dict[str, list[Any]]:
        """A few values of each non-secret result field of `tools`, by `tool.field`."""
        sources = (source for source in self._values if source.tool in tools and _SECRET_WORDS.isdisjoint(source.key))
        return {f"{source.tool}.{'_'.join(source.key)}": self._values[source][:3] for source in islice(sources, 40)}

    def _add_value(self, source: _ValueSource, value: Any) -> None:
        if (values := self._values.get(source)) is None:
            values = self._values[source] = []
            for word in {*source.key, *source.context, *(["id"] if ID_WORDS.intersection(source.key) else [])}:
                if len(self._by_word[word]) < _MAX_SOURCES_PER_WORD:
                    self._by_word[word].append(source)
        if len(values) < _MAX_VALUES_PER_SOURCE and value not in values:
            values.append(value)

    def _score_source(
        self, source: _ValueSource, schema: ResolvedSchema, nouns: set[str], examples: list[Any]
    ) -> float:
        name, key = split_identifier(schema.name), source.key
        is_related = bool(nouns & (source.context | set(key)))
        is_referenced = contains_term(schema.description, source.tool)
        if key == name:
            return (
                4 + is_related + is_referenced
                if is_related or set(name) - ID_WORDS - _NAME_WORDS
                else 2 + 2 * is_referenced
            )
        has_same_format = schema.is_id and any(
            _get_value_format(self._values[source][0]) == _get_value_format(example) for example in examples
        )
        is_id, is_name = bool(ID_WORDS.intersection(key[-1:])), bool(_NAME_WORDS.intersection(key[-1:]))
        if key and (key[-1:] == name[-1:] or set(key) <= nouns or (is_id and schema.is_id)):
            is_other_entity = bool(set(key) - ID_WORDS - _NAME_WORDS - nouns)
            return (
                1
                + 2 * (is_related and not is_other_entity)
                + 2 * (is_referenced and not is_other_entity)
                + has_same_format
            )
        if schema.type == "string" and (is_name or is_id):
            return 0.5 + is_name * (1 + schema.is_free_text) + 1.5 * (is_related or is_referenced) + has_same_format
        return 0

    def _interleave_values(self, sources: list[_ValueSource]) -> list[Any]:
        return [
            values[index]
            for index in range(_MAX_VALUES_PER_SOURCE)
            for source in sources
            if index < len(values := self._values[source])
        ]


@lru_cache(1024)
def _build_value_source(tool: str, key: str, parents: str) -> _ValueSource:
    context = frozenset(split_identifier(parents or tool)) - _READ_VERBS
    return _ValueSource(tool, split_identifier(key), context | _get_tool_nouns(tool, parents))


@cache_by_recent_result
def _list_result_fields(call: ToolCallEvent) -> list[tuple[str, str, Any]]:
    return _list_usable_fields(get_result_payloads(call))


def _list_usable_fields(payloads: list[Any]) -> list[tuple[str, str, Any]]:
    return [field for payload in payloads for field in _iter_result_fields(payload) if _is_usable(field[2])]


def _get_tool_nouns(tool: str, parents: str) -> frozenset[str]:
    """The top-level records of `list_orders` are orders under any key. Nested records are other entities."""
    return frozenset(split_identifier(tool)) - _READ_VERBS if "/" not in parents else frozenset()


def _iter_result_fields(payload: Any) -> Iterator[tuple[str, str, Any]]:
    """Yield (key, parent key, value) for each value. The parent key starts with a slash for a nested record."""
    if isinstance(payload, str):
        yield from _extract_text_fields(payload[:20_000])
        return
    for path, value in get_leaves(payload):
        keys = [step for step in path if not step.startswith("#")]
        is_nested = any(step.startswith("#") for step in path[:-2]) and not path[-1].startswith("#")
        yield get_leaf_key(path) or "name", "/" * is_nested + "".join(keys[-2:-1]), value
        if isinstance(value, str) and path[-1:] in (("message",), ("result",)):
            yield from _extract_text_fields(value[:1000])
    yield from _iter_map_keys(payload, "")


def _iter_map_keys(data: Any, parent: str) -> Iterator[tuple[str, str, Any]]:
    """The keys of an object that maps names to records, at the top level or under a plural such as `tables`."""
    if not isinstance(data, dict):
        return
    if parent.endswith("s") or all(isinstance(value, dict) for value in data.values()):
        yield from (("name", parent, key) for key in islice(data, _MAX_VALUES_PER_SOURCE))
    for key, value in () if parent else data.items():
        yield from _iter_map_keys(value, key or "/")


def _extract_text_fields(text: str) -> Iterator[tuple[str, str, Any]]:
    for key, value in _LABELLED_VALUE_PATTERN.findall(text):
        yield (
            key,
            "",
            value.split()[0] if value.strip() and ID_WORDS.intersection(split_identifier(key)[-1:]) else value.strip(),
        )
    yield from (("id", "", re.sub(r"^\W+", "", token)) for token in _ID_PATTERN.findall(text))
    yield from (("name", "", token) for token in _LIST_ITEM_PATTERN.findall(text))
    if _NAME_LIST_PATTERN.fullmatch(text.strip()):
        yield from (("name", "", name) for name in text.strip().split(", "))
    for path in _DOCUMENT_PATH_PATTERN.findall(text):
        yield from (("path", "", path), ("title", "", path.rpartition(".")[0]))
    if "|" in text and (parsed := parse_text_records(text)):
        yield from ((key, "", value) for row in parsed[0] for key, value in row.items() if key != LINE_FIELD)
    yield from (("name", "", "".join(groups)) for groups in _MARKED_NAME_PATTERN.findall(text))


def _is_usable(value: Any) -> bool:
    if isinstance(value, str):
        # Punctuation alone, such as `*`, could be a wildcard.
        has_word = len(value) <= _MAX_VALUE_CHARS and any(map(str.isalnum, value))
        return has_word and "\n" not in value and "://" not in value and "***" not in value
    return type(value) is int


def _get_value_format(value: Any) -> str:
    return re.sub(r"\d+", "9", str(value))
