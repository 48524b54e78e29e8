"""Tests whether a restricted identity can read a hidden record, or another identity's resource, as a resource.

The contents that it reads are not added to the trace.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mcp.shared.uri_template import UriTemplate

from hubbub import Json
from hubbub.core.json_codec import try_parse_json
from hubbub.core.json_values import as_dict
from hubbub.core.text import format_excerpt
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub_workers.inspection.identifiers import split_identifier
from hubbub_workers.probes.experiments.permissions.hidden_records import (
    HiddenRecord,
    RestrictedView,
    get_restricted_identities,
    iter_restricted_views,
)
from hubbub_workers.probes.experiments.permissions.requests import (
    can_test_feature,
    form_feature_hypotheses,
    get_objects,
    list_items,
    send_request,
)
from hubbub_workers.probes.experiments.permissions.tool_reads import describe_exposure, find_embedded_record
from hubbub_workers.probes.experiments.results import confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes.entities import EntityTools

_MAX_RESOURCES = 8


def form_resource_permission_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    yield from form_feature_hypotheses(session, "resources", "resource")
    if can_test_feature(session, "resources"):
        yield Hypothesis(kind="data-exposure", variant="unlisted-resource", tool=None)


async def run_record_resource_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Expand the entity's URI templates with hidden ids, and read the identity's listed resources."""
    tools = EntityTools.from_stored_json(hypothesis.parameters["tools"])
    async for view in iter_restricted_views(session, tools):
        for template in await list_items(view.session, "resources/templates/list", "resourceTemplates"):
            for record in view.sample_hidden_records():
                uri = _expand_template(template, tools.entity, record.record_id)
                fields = record.find_exposed_fields(await _read_texts(view.session, uri), uri) if uri else []
                if fields and not await view.can_list(record):
                    return _confirm_exposure(view, record, template["uriTemplate"], fields)
        for uri in (await _list_uris(view.session))[:_MAX_RESOURCES]:
            segments = [segment for text in await _read_texts(view.session, uri) for segment in _split_segments(text)]
            if (match := find_embedded_record(view, segments)) and not await view.can_list(match[0]):
                return _confirm_exposure(view, match[0], uri, match[1])
    return refute_hypothesis(f"No resource has a {tools.noun} that a restricted identity cannot list.")


async def run_unlisted_resource_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Read, as each restricted identity, the resources that only the server's own credentials list."""
    owner_uris = await _list_uris(session)
    for identity in get_restricted_identities(session):
        restricted = session.copy_with_identity(identity)
        visible_uris = set(await _list_uris(restricted))
        for uri in [uri for uri in owner_uris if uri not in visible_uris][:_MAX_RESOURCES]:
            texts = await _read_texts(restricted, uri)
            if texts and texts == await _read_texts(session, uri):
                return confirm_hypothesis(
                    title="A resource can be read by an identity that cannot list it",
                    detail=f"resources/list omits {format_excerpt(uri)} for the restricted identity `{identity}`, but "
                    f"resources/read returns to `{identity}` the same contents as to the server's own credentials.",
                    fix="Apply the access rule of resources/list in resources/read, and answer as for an unknown URI.",
                    evidence=[],
                    severity="error",
                )
    return refute_hypothesis("No restricted identity could read a resource that it cannot list.")


async def _list_uris(session: ExperimentSession) -> list[str]:
    resources = await list_items(session, "resources/list", "resources")
    return [uri for resource in resources if isinstance(uri := resource.get("uri"), str)]


async def _read_texts(session: ExperimentSession, uri: str) -> list[str]:
    contents = get_objects(await send_request(session, "resources/read", {"uri": uri}), "contents")
    return [text for item in contents if isinstance(text := item.get("text") or item.get("blob"), str)]


def _expand_template(template: Json, entity: str, record_id: Any) -> str | None:
    """The URI for `record_id`, if the URI, name or title of `template` names `entity` and it has one variable."""
    labels = " ".join(str(template.get(key, "")) for key in ("name", "title", "uriTemplate"))
    with suppress(ValueError):
        parsed = UriTemplate.parse(str(template.get("uriTemplate")))
        names = [name for name in parsed.variable_names if name not in parsed.query_variable_names]
        if len(names) == 1 and set(split_identifier(entity)) <= set(split_identifier(labels)):
            return parsed.expand({names[0]: str(record_id)})
    return None


def _split_segments(text: str) -> list[Any]:
    """The items of the lists in a JSON text, or the lines of any other text."""
    if (data := try_parse_json(text)) is None:
        return list(text.splitlines())
    lists = [value for value in (data, *as_dict(data).values()) if isinstance(value, list)]
    return [item for items in lists for item in items] or [data]


def _confirm_exposure(view: RestrictedView, record: HiddenRecord, uri: str, fields: list[str]) -> ExperimentResult:
    return confirm_hypothesis(
        title=f"A resource returns a {view.tools.noun} that the caller cannot list",
        detail=describe_exposure(view, record, f"The resource {format_excerpt(uri)}", fields),
        fix=f"Apply the access rule of {view.list_call.tool} in the handler of {format_excerpt(uri)}.",
        evidence=[],
        control=[view.list_call],
        severity="error",
    )
