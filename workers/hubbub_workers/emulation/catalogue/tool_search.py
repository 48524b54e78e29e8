"""The search index for deferred tools."""

import re
import sqlite3
import weakref

from hubbub import Json
from hubbub_workers.inspection.json_schema import get_properties

_MAX_QUERY_WORDS = 50


class ToolSearchIndex:
    """Tools that the query names come first. The rest are ranked by BM25 over names, descriptions and parameters."""

    def __init__(self, functions: dict[str, Json], server_names: dict[str, str]) -> None:
        self._names = list(functions)
        self._exact = {server_names[name].lower(): name for name in functions} | {
            name.lower(): name for name in functions
        }
        self._index = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._index.close)
        self._index.execute("CREATE VIRTUAL TABLE tools USING fts5(name, about, tokenize=porter)")
        rows = (
            (
                _tokenize_text(name),
                _tokenize_text(" ".join([function["description"], *get_properties(function["parameters"])])),
            )
            for name, function in functions.items()
        )
        self._index.executemany("INSERT INTO tools VALUES (?, ?)", rows)

    def find_tools(self, query: str, limit: int) -> list[str]:
        query_tokens = re.findall(r"[\w.-]+", query.lower())
        matches = [self._exact[word] for word in query_tokens if word in self._exact]
        if words := _tokenize_text(query).split()[:_MAX_QUERY_WORDS]:
            ranked_rows = self._index.execute(
                "SELECT rowid FROM tools WHERE tools MATCH ? ORDER BY bm25(tools, 3, 1), rowid LIMIT ?",
                (" OR ".join(f'"{word}"' for word in words), limit),
            )
            matches += [self._names[row_id - 1] for (row_id,) in ranked_rows]
        return list(dict.fromkeys(matches))[:limit]


def _tokenize_text(text: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", text)
