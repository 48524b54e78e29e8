"""Parses submitted forms, including the parts of a suite that several pages share."""

from itertools import chain, repeat
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.datastructures import FormData
from pydantic import BaseModel, ValidationError

from hubbub import Json
from hubbub.core.errors import InvalidInputError
from hubbub.core.json_codec import parse_json_field
from hubbub.projects.server_validation import parse_pasted_servers
from hubbub.schemas.suite.persona import Persona
from hubbub.schemas.suite.server import Server, WritePermission
from hubbub.schemas.suite.suite import SuiteOptions
from hubbub.web.http.errors import InvalidFieldsError

_CONNECTION_FIELDS = {
    "command",
    "start",
    "env",
    "cwd",
    "url",
    "headers",
    "transport",
    "oauth",
    "declared",
    "config",
    "secrets",
}


class SubmittedForm:
    """The fields of a posted form. An error needs no page: forms.js shows it in the form, which keeps its values."""

    def __init__(self, data: FormData) -> None:
        self._data = data

    def get_values(self, name: str) -> list[str]:
        return [value.replace("\r\n", "\n") for value in self._data.getlist(name) if isinstance(value, str)]

    def get_raw_value(self, name: str) -> str:
        return next(iter(self.get_values(name)), "")

    def get_text(self, name: str) -> str:
        return self.get_raw_value(name).strip()

    def get_lines(self, name: str) -> list[str]:
        return [line.strip() for value in self.get_values(name) for line in value.split("\n") if line.strip()]

    def get_pairs(self, name: str, separator: str) -> dict[str, str]:
        """Parse the lines of field `name` as key, `separator` and value, such as `Name: value`."""
        pairs = {}
        for line_number, line in enumerate(self.get_lines(name), 1):
            key, found_separator, value = line.partition(separator)
            if not (found_separator and key.strip()):
                raise InvalidInputError(f"line {line_number} of {name} must have the form `name{separator} value`")
            pairs[key.strip()] = value.strip()
        return pairs

    def get_non_empty_fields(self, *names: str) -> dict[str, str]:
        return {name: self.get_raw_value(name) for name in names if self.get_text(name)}

    def parse_model[M: BaseModel](self, model_class: type[M]) -> M:
        return validate_model(model_class, self.get_non_empty_fields(*model_class.model_fields))


def parse_server_form(form: SubmittedForm, current: Server | None, name: str) -> Server:
    """Build a server named `name`. `current`, which is masked, supplies the values that the form lacks."""
    retained_fields = current.model_dump(exclude=_CONNECTION_FIELDS) if current else {}
    match form.get_text("source"):
        case "declared":
            connection_fields: Json = {"declared": form.get_text("declared")}
        case "config":
            connection_fields = _parse_pasted_server(form).model_dump(exclude_defaults=True)
        case "url":
            connection_fields = _parse_url_fields(form, current)
        case _:
            connection_fields = current.model_dump(include=_CONNECTION_FIELDS) if current else {}
    return validate_model(Server, retained_fields | connection_fields | {"name": name})


def _parse_url_fields(form: SubmittedForm, current: Server | None) -> Json:
    if not form.get_text("url"):
        raise InvalidInputError("the server's URL is required, such as https://example.com/mcp")
    connection_fields: Json = (
        current.model_dump(include=_CONNECTION_FIELDS) if current and current.url == form.get_text("url") else {}
    )
    oauth_fields = form.get_non_empty_fields("client_id", "client_secret", "scope")
    grant = "client_credentials" if "client_secret" in oauth_fields else "authorization_code"
    oauth = (
        {"grant": current.oauth.grant if current and current.oauth else grant, **oauth_fields} if oauth_fields else None
    )
    return connection_fields | {"url": form.get_text("url"), "headers": form.get_pairs("headers", ":"), "oauth": oauth}


def _parse_pasted_server(form: SubmittedForm) -> Server:
    servers = {server.name: server for server in parse_pasted_servers(form.get_raw_value("config"))}
    name = form.get_text("entry") or (next(iter(servers)) if len(servers) == 1 else "")
    if name not in servers:
        raise InvalidInputError(f"choose one of the config's servers: {', '.join(servers) or 'it has none'}")
    if (server := servers[name].server) is None:
        raise InvalidInputError("; ".join(servers[name].problems))
    return server


def parse_permission_field(form: SubmittedForm, name: str) -> WritePermission:
    if form.get_text(name) == "some":
        return form.get_values(f"{name}_tools") or "deny"
    return "allow" if form.get_text(name) == "allow" else "deny"


def parse_options_form(form: SubmittedForm, current: SuiteOptions) -> SuiteOptions:
    models = {"assistant": form.get_lines("assistant"), **form.get_non_empty_fields("user", "judge")}
    changes: Json = {
        "model": form.get_text("model") or None,
        "models": models,
        "budget": form.get_non_empty_fields("usd", "tokens"),
    }
    if not form.get_values("clients"):
        raise InvalidInputError("choose at least one client")
    changes |= {
        "clients": form.get_values("clients"),
        **form.get_non_empty_fields("repeats", "max_turns", "concurrency"),
    }
    return validate_model(SuiteOptions, current.model_dump() | changes)


def parse_persona_form(form: SubmittedForm, current: Persona | None) -> Persona:
    optional_values = [chain(form.get_values(name), repeat("")) for name in ("required", "setup", "teardown")]
    goal_fields = zip(*map(form.get_values, ("want", "knows", "success", "expect")), *optional_values, strict=False)
    goals = [
        {
            "want": want,
            "knows": knows.strip() or None,
            "success": success.strip() or None,
            "expect": parse_json_field(expect, "expect") if expect.strip() else None,
            "required": parse_json_field(required, "required") if required else None,
            "setup": parse_json_field(setup, "setup") if setup.strip() else [],
            "teardown": parse_json_field(teardown, "teardown") if teardown.strip() else [],
        }
        for want, knows, success, expect, required, setup, teardown in goal_fields
    ]
    if not goals:
        raise InvalidInputError("a persona needs at least one goal")
    behaviours = [text for text in form.get_values("behaviours") if text.strip()]
    values: Json = form.get_non_empty_fields("name", "about", "identity", "language", "patience", "approvals")
    values |= {"behaviours": behaviours, "headers": form.get_pairs("headers", ":"), "goals": goals}
    return validate_model(Persona, values | {"env": current.env if current else {}})


def validate_model[M: BaseModel](model_class: type[M], values: Any) -> M:
    """Validate `values`, and raise InvalidFieldsError in place of Pydantic's error."""
    try:
        return model_class.model_validate(values)
    except ValidationError as error:
        raise InvalidFieldsError(error.errors()) from None


async def _read_form(request: Request) -> SubmittedForm:
    return SubmittedForm(await request.form())


FormDep = Annotated[SubmittedForm, Depends(_read_form)]
