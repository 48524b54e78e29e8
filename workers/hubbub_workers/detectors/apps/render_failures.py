"""Detects apps that do not render, by the first step that fails, and uncaught script errors."""

from collections import defaultdict
from collections.abc import Iterator

from hubbub.apps.resources import APP_MIME_TYPE
from hubbub.core.text import format_excerpt
from hubbub.schemas.detections import Detection, Severity
from hubbub.schemas.events import AppViewEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub_workers.browser.measurements import RENDER_TIMEOUT_SECONDS
from hubbub_workers.detectors.apps.csp import has_blocked_dependencies
from hubbub_workers.detectors.apps.renders import (
    AppRender,
    build_app_detection,
    find_passing_render,
    group_renders,
    has_renderable_data,
)
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection.text import format_name_list

_STEP_MESSAGES = {
    "uri": ("its URI cannot be read", "Serve a resource at the exact `ui://` URI in the tool's `_meta`."),
    "mime-type": ("its MIME type is wrong", f"Give the contents of `resources/read` the `mimeType` `{APP_MIME_TYPE}`."),
    "html": ("its resource has no HTML", "Return the page in the contents' `text`."),
    "handshake": (
        "it never completes the handshake",
        "Send `ui/initialize`, and on its response `ui/notifications/initialized`. In the SDK, call `app.connect()`.",
    ),
    "zero-height": (
        "its height is zero",
        "Send `ui/notifications/size-changed` once there is content. Set `min-height` if all content is positioned.",
    ),
    "console-error": ("it fails with an error", "Fix the error that the detail quotes."),
    "blank": (
        "it stays blank",
        "Listen for `ui/notifications/tool-result` before the handshake ends, and render the result that it carries.",
    ),
}


def detect_app_load_failure(trace_index: TraceIndex) -> Iterator[Detection]:
    for view in trace_index.get_events(AppViewEvent):
        if view.problem:
            text_fields = _build_step_fields(view.tool, view.problem["step"])
            fields = {"tool": view.tool, "clients": [view.client], "detail": view.problem["detail"], **text_fields}
            yield trace_index.build_server_detection("app-not-rendered", "error", [view], **fields)


def detect_app_not_rendered(renders: list[AppRender]) -> Iterator[Detection]:
    for (tool, step), failing in group_renders(renders, _find_failed_step).items():
        first = failing[0]
        # A page that skips the handshake receives no data, but some clients still display it.
        severity: Severity = "warning" if step == "handshake" and not first.measurements.layout.blank else "error"
        detail = " ".join(filter(None, (_describe_failed_step(step, first), _format_first_error(first))))
        contrast = find_passing_render(renders, failing)
        yield build_app_detection(
            "app-not-rendered",
            severity,
            failing,
            detail=detail,
            passing_events=contrast,
            **_build_step_fields(tool, step),
        )


def detect_app_script_error(renders: list[AppRender]) -> Iterator[Detection]:
    """Ignores errors that are only logged, and errors that another finding explains."""
    for (tool, _), failing in group_renders(renders, _has_uncaught_error).items():
        measurements = failing[0].measurements
        trigger = f"After the user {measurements.after}" if measurements.after else "When it was opened"
        yield build_app_detection(
            "app-error",
            "warning",
            failing,
            title=f"The app of `{tool}` throws an error",
            detail=f"{trigger}, a script threw an uncaught error: {format_excerpt(measurements.thrown[0], 300)}",
            fix="Fix the error, or catch it and tell the user. Clients differ in the requests that they grant.",
            passing_events=find_passing_render(renders, failing),
        )


def detect_unevaluated_apps(renders: list[AppRender]) -> Iterator[Detection]:
    for (tool, _), unevaluated in group_renders(
        renders, lambda render: bool(_explain_unevaluated_render(render))
    ).items():
        obstruction = unevaluated[0].measurements.hindered
        yield build_app_detection(
            "untested",
            "note",
            unevaluated,
            key="app-unjudged",
            title=f"The app of `{tool}` could not be evaluated",
            detail=f"Its rendering, errors, layout and contrast were not evaluated: "
            f"{_explain_unevaluated_render(unevaluated[0])}.",
            fix="Mark the tools that only read, let the worker reach the app's hosts, and check again."
            if obstruction
            else "Add a call that returns data under `calls` in the suite. The app is then shown with that.",
        )


def detect_skipped_apps(trace_index: TraceIndex) -> Iterator[Detection]:
    by_reason = defaultdict(list)
    for note in trace_index.get_notes(NoteTopic.APP_SKIPPED):
        by_reason[note.data["reason"]].append(note)
    for reason, notes in by_reason.items():
        yield trace_index.build_server_detection(
            "untested",
            "note",
            notes[:1],
            key=reason,
            clients=[name for name, profile in trace_index.profiles.items() if profile.apps],
            title=f"Apps not rendered: {format_name_list([str(note.tool) for note in notes])}",
            detail=f"{notes[0].text}. Their URIs and MIME types were checked. Their handshakes, content security "
            "policies, errors, layout and contrast were not.",
            fix=notes[0].data["fix"],
        )


def _find_failed_step(render: AppRender) -> str | None:
    measurements = render.measurements
    if measurements.is_rendered or measurements.hindered or measurements.after or measurements.narrowed:
        return None
    if measurements.handshake != "done":
        return "handshake"
    if not measurements.layout.height and not measurements.layout.blank:
        return "zero-height"
    if not (has_renderable_data(render.call) or (measurements.thrown and render.call and render.call.status == "ok")):
        return None
    return (
        "zero-height"
        if not measurements.layout.height
        else "console-error"
        if measurements.thrown or measurements.logged
        else "blank"
    )


def _explain_unevaluated_render(render: AppRender) -> str:
    if (
        render.measurements.hindered
        or render.measurements.is_rendered
        or render.measurements.narrowed
        or _find_failed_step(render)
    ):
        return render.measurements.hindered
    return "it was blank, but no call returned data for it to show"


def _has_uncaught_error(render: AppRender) -> bool:
    return bool(render.measurements.thrown) and not (
        render.measurements.hindered or _find_failed_step(render) or has_blocked_dependencies(render)
    )


def _build_step_fields(tool: str, step: str) -> dict[str, str]:
    problem, fix = _STEP_MESSAGES[step]
    return {"key": step, "title": f"The app of `{tool}` does not render: {problem}", "fix": fix}


def _describe_failed_step(step: str, render: AppRender) -> str:
    if step == "handshake":
        missing_message = "ui/initialize" if render.measurements.handshake == "none" else "ui/notifications/initialized"
        return (
            f"The resource was read and its page loaded, but in {RENDER_TIMEOUT_SECONDS} seconds it did not send "
            f"`{missing_message}`. Until it does, a client does not give it the tool's result."
        )
    if step == "zero-height":
        return "The handshake was completed, but the app reported a height of 0, so its frame is invisible."
    return (
        f"The handshake was completed and the result sent, "
        f"but {RENDER_TIMEOUT_SECONDS} seconds later the frame was empty."
    )


def _format_first_error(render: AppRender) -> str | None:
    errors = render.measurements.thrown or render.measurements.logged
    return f"The console's first error: {format_excerpt(errors[0], 300)}" if errors else None
