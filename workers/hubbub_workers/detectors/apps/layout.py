"""Detects apps that overflow their frame or have low-contrast text."""

from collections.abc import Iterator

from hubbub.schemas.detections import Detection, Severity
from hubbub_workers.detectors.apps.renders import AppRender, build_app_detection, find_passing_render, group_renders

_OVERFLOW_TOLERANCE_PX = 4
_MARGIN_TOLERANCE_PX = 24
"""Apps often omit the body's margins from their reported size, which hides no content."""
_MIN_READABLE_CONTRAST = 2.5
"""Text below this ratio is a warning. From here to 3, WCAG's minimum for any text, it is a note, because such greys are
common and still legible. The upper bound is MIN_CONTRAST_RATIO in browser/scripts/picture.js.
"""
_MAX_SCROLLABLE_HEIGHT_RATIO = 2
"""A scrollable page up to this multiple of the frame's height is a note, because one scroll shows the rest."""
_WIDTH_FIX = "Use fluid widths, and let a wide table or chart scroll inside a container with `overflow-x: auto`."
_HEIGHT_FIX = "Report the full height to the host. Above `containerDimensions.maxHeight`, use a scrolling container."
_OVERFLOW_MESSAGES: dict[str, tuple[Severity, str, str]] = {
    "wide": ("warning", "is wider than its frame", _WIDTH_FIX),
    "tall": ("warning", "is too tall for its frame", _HEIGHT_FIX),
    "scrolls": ("note", "needs scrolling to show all its content", _HEIGHT_FIX),
    # Only a note, because the app fits at the client's own width and overflows only at PHONE_WIDTH_PX.
    "narrow": ("note", "does not fit a phone", _WIDTH_FIX),
}


def detect_app_overflow(renders: list[AppRender]) -> Iterator[Detection]:
    evaluable = [render for render in renders if render.is_evaluable and render.measurements.inline]
    groups = group_renders(evaluable, _classify_horizontal_overflow) | group_renders(
        evaluable, _classify_vertical_overflow
    )
    for (tool, key), failing in groups.items():
        if key == "narrow" and (tool, "wide") in groups:
            continue
        severity, problem, fix = _OVERFLOW_MESSAGES[key]
        describe = _describe_width if key in ("wide", "narrow") else _describe_height
        detail = " ".join({render.view.client: describe(render) for render in failing}.values())
        text_fields = {"title": f"The app of `{tool}` {problem}", "detail": detail, "fix": fix}
        yield build_app_detection(
            "app-overflow",
            severity,
            failing,
            key=key,
            passing_events=find_passing_render(renders, failing),
            **text_fields,
        )


def detect_low_contrast(renders: list[AppRender]) -> Iterator[Detection]:
    evaluable = [render for render in renders if render.is_evaluable and not render.measurements.narrowed]
    for (tool, _), low_contrast_renders in group_renders(
        evaluable, lambda render: bool(render.measurements.faint)
    ).items():
        unreadable = [render for render in low_contrast_renders if _get_min_contrast(render) < _MIN_READABLE_CONTRAST]
        failing = sorted(unreadable or low_contrast_renders, key=_get_min_contrast)
        worst, themes = (
            failing[0].measurements.faint[0],
            sorted({str(render.view.theme) for render in failing}, reverse=True),
        )
        yield build_app_detection(
            "app-low-contrast",
            "warning" if unreadable else "note",
            failing,
            title=f"The app of `{tool}` has text that is hard to read",
            detail=f"It occurs in the {' and the '.join(themes)} theme. “{worst.text}” is {worst.colour} on "
            f"{worst.background}, a contrast of {worst.ratio} to 1. WCAG requires 4.5, or 3 for large text.",
            fix="Follow the host's `theme` and style variables, or set the background wherever you set the colour.",
            passing_events=find_passing_render(renders, low_contrast_renders),
        )


def _get_min_contrast(render: AppRender) -> float:
    return render.measurements.faint[0].ratio


def _classify_horizontal_overflow(render: AppRender) -> str | None:
    layout = render.measurements.layout
    if (
        layout.right > layout.width + _OVERFLOW_TOLERANCE_PX
        or layout.scroll_width > layout.width + _MARGIN_TOLERANCE_PX
    ):
        return "narrow" if render.measurements.narrowed else "wide"
    return None


def _classify_vertical_overflow(render: AppRender) -> str | None:
    layout, available_height = render.measurements.layout, _get_available_height(render)
    if render.measurements.narrowed or layout.bottom <= available_height + _MARGIN_TOLERANCE_PX:
        return None
    return (
        "scrolls"
        if layout.scrolls_down and layout.bottom <= _MAX_SCROLLABLE_HEIGHT_RATIO * available_height
        else "tall"
    )


def _get_available_height(render: AppRender) -> int:
    """Without a size from the app, the frame has only Hubbub's default height, so the client's maximum applies."""
    return render.measurements.layout.height if render.measurements.sized else render.profile.app_frame.max_height


def _describe_width(render: AppRender) -> str:
    layout = render.measurements.layout
    location = "On a phone" if render.measurements.narrowed else f"In {render.view.client}"
    clipping = f", which cuts off {layout.rightmost}" if layout.right > layout.width + _OVERFLOW_TOLERANCE_PX else ""
    app_width = max(layout.right, layout.scroll_width)
    return f"{location} the frame is {layout.width} px wide and the app {app_width} px{clipping}."


def _describe_height(render: AppRender) -> str:
    layout = render.measurements.layout
    scrolling = "" if layout.scrolls_down else ", and the page does not scroll"
    return (
        f"In {render.view.client} the frame is {_get_available_height(render)} px high "
        f"and the app {layout.bottom} px{scrolling}."
    )
