"""The arguments with which `hubbub init` defines identities."""

import argparse
import re

from pydantic import ValidationError

from hubbub import Json
from hubbub.core.errors import InvalidInputError
from hubbub.core.masking.secret_detection import find_secrets
from hubbub.schemas.suite.credentials import get_identity_server
from hubbub.schemas.suite.identity import MAX_IDENTITIES, Identity
from hubbub.schemas.suite.suite import Suite
from hubbub.suite_files.masking import add_secrets
from hubbub_cli.arguments import parse_env_argument, parse_header_argument


def add_identity_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("identities", "Each generated persona is written for one identity.")
    group.add_argument(
        "--identity",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "CREDENTIAL"),
        help="CREDENTIAL is a header ('K: V'), a variable (K=V) or oauth; repeat it for more of either",
    )
    group.add_argument(
        "--about", nargs=2, action="append", default=[], metavar=("NAME", "TEXT"), help="who the identity is"
    )
    group.add_argument(
        "--restricted",
        action="append",
        default=[],
        metavar="NAME",
        help="the identity may see only what its own lists show",
    )


def apply_identity_arguments(suite: Suite, args: argparse.Namespace) -> None:
    """Add the identities to `suite`. Without --header, the first unrestricted one becomes `server.identity`."""
    fields_by_name: dict[str, Json] = {}
    for name, credential in args.identity:
        if not re.fullmatch(r"\w[\w .-]{0,99}", name):
            raise InvalidInputError("--identity takes a name of letters and digits, and then its credential")
        _add_credential(fields_by_name.setdefault(name, {"headers": {}, "env": {}}), name, credential)
    if len(fields_by_name) > MAX_IDENTITIES:
        raise InvalidInputError(f"--identity: a suite has at most {MAX_IDENTITIES} identities")
    updates = [(name, "about", text) for name, text in args.about]
    for name, field, value in (*updates, *((name, "restricted", True) for name in args.restricted)):
        if name not in fields_by_name:
            raise InvalidInputError(f"--{field} names {name!r}, which no --identity defines")
        fields_by_name[name][field] = value
    for name, fields in fields_by_name.items():
        try:
            suite.identities[name] = Identity(**fields)
        except ValidationError as error:
            raise InvalidInputError(f"--identity {name}: {error.errors()[0]['msg']}") from None
        get_identity_server(suite, name)  # Raises if the server cannot receive the credentials.
        for key, value in fields["env"].items():
            add_secrets(suite.server, find_secrets(key, value, assume_secret=True))
    if suite.identities and not suite.server.headers:
        suite.server.identity = min(suite.identities, key=lambda name: suite.identities[name].restricted)


def _add_credential(fields: Json, name: str, credential: str) -> None:
    if credential == "oauth":
        fields["oauth"] = {}
    elif re.match(r"\w+=", credential):
        fields["env"].update([parse_env_argument(credential)])
    else:
        try:
            fields["headers"].update([parse_header_argument(credential)])
        except InvalidInputError:
            raise InvalidInputError(f"--identity {name} takes 'Header: value', VARIABLE=value or oauth") from None
