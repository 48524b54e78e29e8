"""Heuristics that find the secret parts of a setting's value.

A secret is masked in all server output, so a false positive corrupts results.
"""

import re
from collections.abc import Iterator, Sequence

TextSpan = tuple[int, int]

_SECRET_WORD_PATTERN = re.compile(
    r".*(token|secret|passw(or)?d|passphrase|apikey|accesskey|privatekey|credential|cookie)s?"
    r"|keys?|pass|pwd|pw|pat|auth|authorization|bearer|jwt|sig|signature|salt|session|pin"
)
_NON_SECRET_WORDS = frozenset(
    "accept account agent branch bucket database db dir directory domain email enabled encoding endpoint env "  # noqa: SIM905
    "environment file folder format host hostname id ids lang language length level limit locale location method "
    "mode model name namespace org origin path port prefix profile project provider region repo root schema scope "
    "scopes size table tenant timeout timezone tools toolsets ttl type tz uri url user username version "
    "workspace".split()
)
_NON_SECRET_NAME_PATTERN = re.compile(
    r"(^|_)(max|min|num|no|skip|use|require|enable|disable|sort|primary|partition)_|^pwd$"
)
_FLAG_VALUE_PATTERN = re.compile(r"true|false|yes|no|on|off|none|null|basic|bearer|oauth2?|jwt|[01]?", re.IGNORECASE)
_VARIABLE_REFERENCE_PATTERN = re.compile(
    r"\$\{[^{}]{1,200}\}|\{(env|file):[^{}]{1,200}\}|^\$[A-Z_][A-Z0-9_]*$|^COPILOT_MCP_\w+$"
)
_PLACEHOLDER_OR_TEXT_PATTERN = re.compile(r"\$\{hubbub\.\w+\}|(?P<text>(?:(?!\$\{hubbub\.).)+)")
_PATH_PATTERN = re.compile(
    r"(~|\.{1,2})?/[\w .@/~:-]*|[A-Za-z]:[\\/].*|[\w./-]+\.(json|pem|txt|ya?ml|toml|db|py|[cm]?js|ts)"
)
_ADDRESS_PATTERN = re.compile(r"[a-z][\w+.-]*://.*|([\w.+-]+@)?([a-z0-9-]+\.)+([a-z]{2,12}|\d+)(:\d+)?|[a-z-]+:\d+")
_PLAIN_VALUE_PATTERN = re.compile(
    r"[\d.:T+Z -]{1,11}|\d{4}-\d\d-\d\d.*|[A-Za-z][a-z]{0,13}([ ,/_]+[A-Za-z][a-z]{0,13})*[.!?]?"
)

_AUTH_SCHEME_PATTERN = re.compile(r"(bearer|basic|token|apikey|bot) +", re.IGNORECASE)
_KNOWN_TOKEN_PATTERN = re.compile(
    r"(?<![\w-])((sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|xapp|hf|ntn|sbp|shpat|tvly|whsec)[-_]"
    r"(?=[\w-]{0,200}[0-9A-Z])[\w-]{12,}|(AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w-]+\.[\w-]*)"
)
_URL_USERINFO_PATTERN = re.compile(r"://(?P<user>[^\s/:@]*)(:(?P<password>[^\s/]*))?@")
# In a URL's query, `code` is an access key or an authorization code. As any other name it is usually not a secret.
_URL_CODE_PATTERN = re.compile(
    r"""[?&](?:(?:access|auth|authorization)[_-]?)?code=(?P<value>[^\s&#"']+)""", re.IGNORECASE
)
_URL_SEGMENT_PATTERN = re.compile(r"(?<=[^/]/)[\w=-]{20,}")
_ASSIGNMENT_NAME_PATTERN = re.compile(
    r"""(?<![\w.-])(?P<name>(?P<flag>--)?[\w.-]+)"""
    r"""(?:["']?=|["']: ?|: |(?<=Key):|(?<=Token|ation):|(?(flag) (?!-)|(?!)))["']?"""
    r"""(?i:(?:bearer|basic|token) +)?"""
)
_ASSIGNMENT_VALUE_PATTERN = re.compile(r"""[^\s&;"']*""")
_ASSIGNMENT_WORD_PATTERN = re.compile(r"""[^\s&;"'=:]*(=+(?![^\s&;"']))?""")


def find_secret_spans(name: str, value: str, *, assume_secret: bool = False) -> list[TextSpan]:
    """Returns the spans of `value`, the value of the setting `name`, that are secret.

    With `assume_secret`, the whole value is secret unless it is recognizably something else, such as a path.
    """
    scheme = _AUTH_SCHEME_PATTERN.match(value)
    start = scheme.end() if scheme else 0
    if _is_secret(name, value[start:].strip(), assume_secret):
        return [(start, len(value))]
    if "${hubbub." in value:
        # A placeholder is not a reference to a secret, so the text around it may be one.
        segments = (match.span("text") for match in _PLACEHOLDER_OR_TEXT_PATTERN.finditer(value, start))
        if spans := [
            span for span in segments if len(text := value[slice(*span)]) >= 8 and _is_secret(name, text, False)
        ]:
            return spans
    return [
        (start, end)
        for start, end in _find_embedded_secret_spans(value)
        if end > start and not _VARIABLE_REFERENCE_PATTERN.search(value[start:end])
    ]


def find_secrets(name: str, value: str, *, assume_secret: bool = False) -> list[str]:
    return [value[start:end] for start, end in find_secret_spans(name, value, assume_secret=assume_secret)]


def find_command_secret_spans(command: Sequence[str]) -> Iterator[list[TextSpan]]:
    """Yields the secret spans of each argument. Its setting name is its `--flag=` prefix or the preceding flag."""
    for previous, argument in zip(["", *command], command, strict=False):
        flag, equals, value = argument.partition("=")
        if (
            equals
            and re.fullmatch(r"-{0,2}[A-Za-z][\w.-]*", flag)
            and value.strip("=")
            and not _is_secret_flag(previous)
        ):
            yield [(start + len(flag) + 1, end + len(flag) + 1) for start, end in find_secret_spans(flag, value)]
        elif argument.startswith("-"):
            yield []
        else:
            yield find_secret_spans(previous if _is_flag(previous) else "", argument)


def _is_flag(argument: str) -> bool:
    return argument.startswith("-") and "=" not in argument


def _is_secret_flag(argument: str) -> bool:
    return _is_flag(argument) and _is_secret_name(_split_identifier(argument))


def _is_secret(name: str, value: str, assume_secret: bool) -> bool:
    if _FLAG_VALUE_PATTERN.fullmatch(value) or _VARIABLE_REFERENCE_PATTERN.search(value):
        return False
    words = _split_identifier(name)
    is_path = bool(_PATH_PATTERN.fullmatch(value)) and not _is_high_entropy(value.replace("/", ""), mixed_case=True)
    if _is_secret_name(words):
        # SESSION_STORE=memory is a setting about sessions, where API_KEY_PROD=x7k2 is a key.
        return not is_path and (_is_secret_name(words[-1:]) or not _PLAIN_VALUE_PATTERN.fullmatch(value))
    if words[-1:] == ["url"] and {"webhook", "hook"} & set(words):
        return True
    if is_path or _ADDRESS_PATTERN.fullmatch(value) or (words and words[-1] in _NON_SECRET_WORDS):
        return False
    if assume_secret and len(value) >= 8 and not _PATH_PATTERN.fullmatch(value):
        return not _PLAIN_VALUE_PATTERN.fullmatch(value) or (
            " " not in value and _is_secret_name(_split_identifier(value))
        )
    return bool(re.fullmatch(r"[\w+/=.~-]+", value)) and not _PATH_PATTERN.fullmatch(value) and _is_high_entropy(value)


def _split_identifier(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _is_secret_name(words: list[str]) -> bool:
    if not words or words[-1] in _NON_SECRET_WORDS or _NON_SECRET_NAME_PATTERN.search("_".join(words)):
        return False
    return any(_SECRET_WORD_PATTERN.fullmatch(word) for word in words)


def _is_high_entropy(value: str, *, mixed_case: bool = False) -> bool:
    """Whether `value` alternates between letters, digits and cases more often than identifiers do."""
    if len(value) < 16 or (mixed_case and (value.islower() or not value.isalnum())):
        return False
    transition_count = len(re.findall(r"(?=[A-Za-z]\d|\d[A-Za-z]|[a-z][A-Z][^a-z])", value))
    return transition_count >= max(4, len(value) / 8)


def _find_embedded_secret_spans(text: str) -> Iterator[TextSpan]:
    """Secrets inside a URL, a connection string, a JSON text or a shell command."""
    yield from (match.span() for match in _KNOWN_TOKEN_PATTERN.finditer(text))
    yield from (match.span("value") for match in _URL_CODE_PATTERN.finditer(text))
    for match in _URL_USERINFO_PATTERN.finditer(text):
        if match["password"]:
            yield match.span("password")
        elif _is_high_entropy(match["user"]):
            yield match.span("user")
    if text.startswith(("http://", "https://")):
        yield from (
            match.span()
            for match in _URL_SEGMENT_PATTERN.finditer(text.partition("?")[0])
            if _is_high_entropy(match[0])
        )
    yield from _find_assigned_secret_spans(text)


def _find_assigned_secret_spans(text: str) -> Iterator[TextSpan]:
    position = 0
    while match := _ASSIGNMENT_NAME_PATTERN.search(text, position):
        has_secret_name = _is_secret_name(_split_identifier(match["name"]))
        value = (_ASSIGNMENT_VALUE_PATTERN if has_secret_name else _ASSIGNMENT_WORD_PATTERN).match(text, match.end())
        if value and _is_secret(match["name"], value[0], assume_secret=False):
            yield value.span()
        position = value.end() if value and has_secret_name else match.end()
