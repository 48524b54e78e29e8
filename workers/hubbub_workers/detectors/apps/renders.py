"""The browser's renders of apps, each with the call whose result the app displayed."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from hubbub import Json
from hubbub.apps.launch_config import find_app_resource
from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.detections import Detection, Severity
from hubbub.schemas.events import AppViewEvent, ToolCallEvent
from hubbub_workers.browser.measurements import AppMeasurements
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.inspection.result_content import get_leaves, get_result_payloads

_MAX_CITED_RENDERS = 6


@dataclass
class AppRender:
    view: AppViewEvent
    measurements: AppMeasurements
    profile: ClientProfile
    resource: Json
    call: ToolCallEvent | None

    @property
    def is_evaluable(self) -> bool:
        """Whether the app displayed content, and Hubbub denied it nothing that the real client would provide."""
        return self.measurements.is_rendered and not self.measurements.hindered


def collect_renders(trace_index: TraceIndex) -> list[AppRender]:
    views = trace_index.get_events(AppViewEvent)
    calls = {call.seq: call for call in trace_index.get_events(ToolCallEvent)}
    return [
        AppRender(
            view,
            AppMeasurements.model_validate(view.measured),
            trace_index.profiles[view.client],
            find_app_resource(views, view.uri) or {},
            None if view.call is None else calls.get(view.call),
        )
        for view in views
        if view.measured
    ]


def has_renderable_data(call: ToolCallEvent | None) -> bool:
    """Whether `call` returned data to display. An app may correctly stay blank for an error or an empty list."""
    if call is None or call.status != "ok" or not (payloads := get_result_payloads(call)):
        return False
    leaves = get_leaves(payloads[0])
    return any(step.startswith("#") for path, _ in leaves for step in path) or all(
        value not in ([], {}, None) for _, value in leaves
    )


def group_renders[K: Hashable](
    renders: Iterable[AppRender], get_cause: Callable[[AppRender], K | None]
) -> dict[tuple[str, K], list[AppRender]]:
    """Group `renders` by tool and cause. Those for which `get_cause` returns a false value are omitted."""
    groups = defaultdict(list)
    for render in renders:
        if key := get_cause(render):
            groups[render.view.tool, key].append(render)
    return groups


def get_render_clients(renders: Iterable[AppRender]) -> list[str]:
    return list(dict.fromkeys(render.view.client for render in renders))


def build_app_detection(kind: str, severity: Severity, renders: Sequence[AppRender], **fields: Any) -> Detection:
    """A detection that cites the first of `renders` in each client."""
    cited_seqs = list({render.view.client: render.view.seq for render in reversed(renders)}.values())
    events = sorted(cited_seqs, key=lambda seq: seq != renders[0].view.seq)[:_MAX_CITED_RENDERS]
    return Detection(
        kind=kind,
        severity=severity,
        tool=renders[0].view.tool,
        clients=get_render_clients(renders),
        events=events,
        **fields,
    )


def find_passing_render(renders: Iterable[AppRender], failing: Sequence[AppRender]) -> list[int]:
    """The `seq` of one render of the same app that is not in `failing`, as a list that may be empty."""
    failing_seqs = {render.view.seq for render in failing}
    same_app_renders = (
        render
        for render in renders
        if render.view.tool == failing[0].view.tool and render.is_evaluable and not render.measurements.narrowed
    )
    return [render.view.seq for render in same_app_renders if render.view.seq not in failing_seqs][:1]
