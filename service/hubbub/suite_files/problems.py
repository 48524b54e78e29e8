"""Collects a file's errors, so that they are all reported at once."""

from hubbub.core.errors import InvalidInputError

FieldPath = tuple[str | int, ...]
_MAX_REPORTED_PROBLEMS = 50


class ProblemCollector:
    def __init__(self, source: str) -> None:
        self.source = source
        self.line_numbers: dict[FieldPath, int] = {}
        self._messages: dict[tuple[int, FieldPath], str] = {}

    def add_problem(self, field_path: FieldPath, message: str, line: int | None = None) -> None:
        """Records only the first problem of a field, because later ones are its consequences.

        `line` defaults to the line of the field, or of its nearest ancestor in the file.
        """
        located_path = field_path
        while located_path and located_path not in self.line_numbers:
            located_path = located_path[:-1]
        self._messages.setdefault((line or self.line_numbers.get(located_path, 1), field_path), message)

    def raise_if_any(self) -> None:
        problems = sorted(self._messages.items(), key=lambda item: item[0][0])
        rows = [
            f"{self.source}:{line}: {format_field_path(field_path) + ': ' if field_path else ''}{message}"
            for (line, field_path), message in problems[:_MAX_REPORTED_PROBLEMS]
        ]
        heading = f"{'the first ' * (len(problems) > _MAX_REPORTED_PROBLEMS)}{len(rows)} problems"
        if rows:
            raise InvalidInputError(rows[0] if len(problems) == 1 else "\n".join([heading, *rows]))


def format_field_path(field_path: FieldPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key[:80]}" for key in field_path).removeprefix(".")
