"""Builds a dialog's form fields, and parses the submitted values.

The server supplies a form's schema, so any part of it may be missing or have the wrong type.
"""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from itertools import islice
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AnyUrl, Field, FiniteFloat, TypeAdapter, ValidationError

from hubbub import Json
from hubbub.core.errors import InvalidInputError
from hubbub.core.json_codec import parse_json_field
from hubbub.schemas.chats import DialogAnswerEntry
from hubbub.schemas.events import DialogOpenedEvent
from hubbub.schemas.form_fields import extract_choices, list_elicitation_properties

MAX_FIELD_CHOICES = 200
_INPUT_TYPES_BY_FORMAT = {"email": "email", "uri": "url", "date": "date", "date-time": "datetime-local"}
_VALIDATORS_BY_INPUT_TYPE: dict[str, Any] = {
    "url": AnyUrl,
    "date": date,
    "email": Annotated[str, Field(pattern=r"^[^@\s]+@[^@\s]+$")],
}


@dataclass
class DialogField:
    name: str
    label: str
    about: str
    required: bool
    control: str
    """`choice`, `choices`, `boolean`, `integer`, `number`, or the type of a text input."""
    choices: dict[str, str]
    """Labels by value."""
    default: Any
    minimum: float | None
    """The lower bound of the value, of its length or of the number of choices, depending on `control`."""
    maximum: float | None

    def parse_value(self, submitted: list[str]) -> Any:
        """Validate and convert the `submitted` strings. Return None for an optional field left empty."""
        if self.control == "boolean":
            return bool(submitted)
        if not (submitted := [text for text in submitted if text]):
            if self.required and (self.control != "choices" or self.minimum):
                raise InvalidInputError(f"{self.label}: a value is required")
            return [] if self.control == "choices" and (self.required or self.default) else None
        if self.choices and not self.choices.keys() >= set(submitted):
            raise InvalidInputError(f"{self.label}: select one of the listed values")
        try:
            return self._convert_value(submitted)
        except ValidationError as error:
            raise InvalidInputError(f"{self.label}: {error.errors()[0]['msg']}") from None

    def _convert_value(self, submitted: list[str]) -> Any:
        if self.control in ("integer", "number"):
            number = _validate_value(FiniteFloat, submitted[0], ge=self.minimum, le=self.maximum)
            return _validate_value(int, submitted[0]) if self.control == "integer" else number
        if self.control == "datetime-local":
            timestamp = _validate_value(datetime, submitted[0])
            return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).isoformat()
        _validate_value(_VALIDATORS_BY_INPUT_TYPE.get(self.control, str), submitted[0])
        length_limits = {"min_length": self.minimum, "max_length": self.maximum}
        length_limits = {
            name: min(max(int(size), 0), 10**9) for name, size in length_limits.items() if size is not None
        }
        return (
            _validate_value(list[str], submitted, **length_limits)
            if self.control == "choices"
            else _validate_value(str, submitted[0], **length_limits)
        )


def parse_dialog_fields(request: Json) -> list[DialogField]:
    return [_build_dialog_field(*field) for field in list_elicitation_properties(request)]


def get_elicitation_url(request: Json) -> tuple[str, str] | None:
    """Return the URL that the server asks to open and its host, or None unless it is an HTTP(S) URL."""
    try:
        parts = urlsplit(str(request.get("url")))
        return (parts.geturl(), parts.hostname) if parts.scheme in ("http", "https") and parts.hostname else None
    except ValueError:
        return None


def parse_dialog_answer(answer: DialogAnswerEntry, dialog_event: DialogOpenedEvent) -> DialogAnswerEntry:
    """Return a copy of `answer` whose content has the parsed values in place of the submitted strings."""
    content: Json = {}
    if answer.action == "accept" and dialog_event.dialog == "approval":
        content = _parse_approved_arguments(dialog_event.request, _get_submitted_values(answer, "arguments"))
    elif answer.action == "accept":
        indexed_fields = enumerate(parse_dialog_fields(dialog_event.request))
        values = {
            field.name: field.parse_value(_get_submitted_values(answer, f"field-{index}"))
            for index, field in indexed_fields
        }
        content = {name: value for name, value in values.items() if value is not None}
    return answer.model_copy(update={"content": content})


def _get_submitted_values(answer: DialogAnswerEntry, name: str) -> list[str]:
    values = answer.content.get(name)
    return [value for value in values if isinstance(value, str)] if isinstance(values, list) else []


def _parse_approved_arguments(request: Json, submitted: list[str]) -> Json:
    arguments = (
        parse_json_field(submitted[0], "arguments") if submitted and request["editable"] else request["arguments"]
    )
    if not isinstance(arguments, dict):
        raise InvalidInputError("the arguments must be a JSON object")
    return arguments


def _build_dialog_field(name: str, schema: Json, required: bool) -> DialogField:
    schema_type = schema.get("type")
    all_choices = extract_choices(schema.get("items") if schema_type == "array" else schema)
    choices = dict(islice(all_choices.items(), MAX_FIELD_CHOICES))
    if choices:
        control, bounds = ("choices", ("minItems", "maxItems")) if schema_type == "array" else ("choice", ("", ""))
    elif schema_type in ("boolean", "integer", "number"):
        control, bounds = str(schema_type), ("minimum", "maximum")
    else:
        control, bounds = _INPUT_TYPES_BY_FORMAT.get(str(schema.get("format")), "text"), ("minLength", "maxLength")
    minimum, maximum = (bound if isinstance(bound := schema.get(key), int | float) else None for key in bounds)
    label, description = str(schema.get("title") or name)[:200], str(schema.get("description") or "")[:500]
    return DialogField(name, label, description, required, control, choices, schema.get("default"), minimum, maximum)


def _validate_value(value_type: Any, value: Any, **limits: Any) -> Any:
    return TypeAdapter(Annotated[value_type, Field(**limits)]).validate_python(value)
