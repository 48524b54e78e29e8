"""Detects resources that an app's content security policy blocked."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from hubbub.apps.csp import DOMAIN_LISTS_BY_DIRECTIVE
from hubbub.apps.resources import get_declared_domains
from hubbub.core.text import format_excerpt
from hubbub.schemas.clients.facts import get_max_severity
from hubbub.schemas.detections import Detection, Severity
from hubbub_workers.browser.measurements import SANDBOX_ORIGIN, CspViolation
from hubbub_workers.detectors.apps.renders import AppRender, build_app_detection, find_passing_render

_ORIGIN_PATTERN = re.compile(r"(?:http|ws)s?://[^/?#\s]+")
_EVAL_ERROR_PATTERN = re.compile(r"unsafe-eval|wasm-eval")
_MAX_VIOLATIONS_PER_RENDER = 5


@dataclass(frozen=True)
class _BlockedSource:
    source: str
    """An origin, or `eval`."""
    directive: str
    example: str


def detect_csp_blocked(renders: list[AppRender]) -> Iterator[Detection]:
    groups: dict[tuple[str, str], list[tuple[AppRender, _BlockedSource]]] = defaultdict(list)
    for render in renders:
        for blocked_source in _get_blocked_sources(render)[:_MAX_VIOLATIONS_PER_RENDER]:
            groups[render.view.tool, blocked_source.source].append((render, blocked_source))
    for (tool, source), occurrences in groups.items():
        failing = [render for render, _ in occurrences]
        severity, action, detail, fix = _describe_blocked_source(*occurrences[0])
        text_fields = {"title": f"The app of `{tool}` is blocked from {action}", "detail": detail, "fix": fix}
        yield build_app_detection(
            "app-csp-blocked",
            severity,
            failing,
            key=source,
            passing_events=find_passing_render(renders, failing),
            **text_fields,
        )


def has_blocked_dependencies(render: AppRender) -> bool:
    """Whether the policy blocked a script, a worker or a data request."""
    return any(
        blocked_source.directive in ("script-src", "connect-src", "worker-src")
        for blocked_source in _get_blocked_sources(render)
    )


def _get_blocked_sources(render: AppRender) -> list[_BlockedSource]:
    """Libraries call `eval` as a feature test, so it counts only if the app threw an error about it."""
    sources = [
        blocked_source
        for violation in render.measurements.blocked
        if (blocked_source := _parse_blocked_source(violation))
    ]
    eval_sources = (
        _BlockedSource("eval", "script-src", error)
        for error in render.measurements.thrown
        if _EVAL_ERROR_PATTERN.search(error)
    )
    return list(
        {blocked_source.source: blocked_source for blocked_source in reversed([*sources, *eval_sources])}.values()
    )[::-1]


def _parse_blocked_source(violation: CspViolation) -> _BlockedSource | None:
    directive, origin = violation.directive.removesuffix("-elem"), _ORIGIN_PATTERN.match(violation.uri)
    # Real clients allow a <base> at the app's own origin.
    if (
        not origin
        or directive not in DOMAIN_LISTS_BY_DIRECTIVE
        or (directive, origin[0]) == ("base-uri", SANDBOX_ORIGIN)
    ):
        return None
    return _BlockedSource(origin[0], directive, violation.uri)


def _describe_blocked_source(render: AppRender, blocked_source: _BlockedSource) -> tuple[Severity, str, str, str]:
    source, list_name, profile = (
        blocked_source.source,
        DOMAIN_LISTS_BY_DIRECTIVE[blocked_source.directive],
        render.profile,
    )
    if source == "eval":
        detail = (
            f"The client's policy forbids evaluating strings as code, and the app threw: "
            f"{format_excerpt(blocked_source.example, 300)}"
        )
        return "error", "using `eval`", detail, "Use a build of the library that needs no `eval` or `new Function`."
    if source == SANDBOX_ORIGIN:
        path = format_excerpt(blocked_source.example.removeprefix(SANDBOX_ORIGIN))
        detail = f"It requests `{path}`. An app is a single page without a web server, so a relative URL fails."
        return "error", "loading a relative address", detail, "Inline the file, or declare an absolute URL."
    detail = f"The directive `{blocked_source.directive}` blocked `{format_excerpt(blocked_source.example)}`."
    if list_name not in profile.app_csp.honours and get_declared_domains(
        render.resource, openai=profile.app_openai
    ).get(list_name):
        detail += f" {profile.title} ignores `{list_name}`, whatever the resource declares there."
        return (
            get_max_severity(profile.get_evidence_grade("app_csp")),
            f"loading {source}",
            detail,
            "Remove this dependency for this client.",
        )
    fix = f'Add "{source}" to `_meta.ui.csp.{list_name}` in the contents of `resources/read`, or inline what it serves.'
    return "error", f"loading {source}", f"{detail} The resource does not declare that origin in `{list_name}`.", fix
