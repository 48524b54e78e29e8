"""Sends the requests for resources and prompts as an identity."""

from collections.abc import Iterator

from hubbub import Json
from hubbub.core.json_values import as_dict
from hubbub.schemas.events import ConnectedEvent
from hubbub.schemas.experiments import Hypothesis
from hubbub.schemas.trace import filter_events
from hubbub_workers.mcp_client import RpcError, ServerFaultError
from hubbub_workers.probes.experiments.permissions.hidden_records import (
    get_restricted_identities,
)
from hubbub_workers.probes.experiments.results import InconclusiveError
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes.entities import EntityCatalog
from hubbub_workers.probes.experiments.writes.listing import MAX_PAGES


def form_feature_hypotheses(session: ExperimentSession, capability: str, variant: str) -> Iterator[Hypothesis]:
    """One hypothesis of `variant` for each listed entity, if `can_test_feature`."""
    for tools in EntityCatalog(session).listed_entities if can_test_feature(session, capability) else ():
        parameters = {"tools": tools.to_stored_json()}
        yield Hypothesis(kind="data-exposure", variant=variant, tool=None, subject=tools.entity, parameters=parameters)


def can_test_feature(session: ExperimentSession, capability: str) -> bool:
    """Whether the server declares `capability` and the suite has a restricted identity."""
    capabilities = filter_events(ConnectedEvent, session.trace.events)[0].capabilities
    return bool(get_restricted_identities(session)) and capabilities.get(capability) is not None


async def send_request(session: ExperimentSession, method: str, params: Json) -> Json:
    """The result, or `{}` if the server refuses the request."""
    await session.wait_for_rate_limit()
    try:
        if session.identity:
            return await session.probes.identity_caller.send_request(session.identity, method, params)
        return await (await session.probes.ensure_connection()).send_request(method, params)
    except RpcError:
        return {}
    except ServerFaultError as error:
        if error.fault.status != 403:
            raise
        return {}


async def list_items(session: ExperimentSession, method: str, list_key: str) -> list[Json]:
    items: list[Json] = []
    params: Json = {}
    for _ in range(MAX_PAGES):
        page = await send_request(session, method, params)
        items += get_objects(page, list_key)
        if not page.get("nextCursor"):
            return items
        params = {"cursor": page["nextCursor"]}
    raise InconclusiveError(f"{method} has more than {MAX_PAGES} pages.")


def get_objects(result: Json, key: str) -> list[Json]:
    return [as_dict(item) for item in result[key]] if isinstance(result.get(key), list) else []
