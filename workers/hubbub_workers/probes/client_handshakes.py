"""Connects as the clients whose handshakes differ from the one that the probes used."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress

from hubbub.schemas.clients.profile import ClientProfile
from hubbub.schemas.events import ConnectedEvent, FaultEvent, NoteEvent, ServerRequestEvent, ToolsListedEvent
from hubbub.schemas.note_topics import NoteTopic
from hubbub.schemas.probes import ProbeCase
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.trace import Trace, filter_events
from hubbub_workers.detectors.calls.capabilities import CLIENT_FEATURES
from hubbub_workers.detectors.trace_index import TraceIndex
from hubbub_workers.emulation.handshake import build_handshake
from hubbub_workers.mcp_client import NetworkContext, ServerFaultError
from hubbub_workers.probes.capability_control import send_capability_controls
from hubbub_workers.probes.concurrency import open_second_connection
from hubbub_workers.probes.replay import probe_ended_session
from hubbub_workers.probes.session import ProbeAbortedError, ProbeSession
from hubbub_workers.probes.targets import ProbeTarget

TraceRecorder = Callable[[list[str], str], AbstractAsyncContextManager[Trace]]
_MAX_CONCURRENT_HANDSHAKES = 3


def select_most_capable_profile(profiles: Mapping[str, ClientProfile]) -> ClientProfile:
    return max(
        profiles.values(),
        key=lambda profile: (*map(profile.has_capability, CLIENT_FEATURES), profile.apps, profile.protocol),
    )


async def probe_other_clients(
    suite: Suite,
    profiles: Mapping[str, ClientProfile],
    main_session: ProbeSession,
    targets: Sequence[ProbeTarget],
    network: NetworkContext,
    record: TraceRecorder,
) -> None:
    """Connect once for each distinct handshake among `profiles`, each in its own trace from `record`.

    Over stdio each connection starts a process. The handshakes that cover every protocol version and the absence of
    every capability therefore go first, and the rest follow only if the server reacts to a difference.
    """
    semaphore = asyncio.Semaphore(1 if main_session.is_remote else _MAX_CONCURRENT_HANDSHAKES)
    main_connected = filter_events(ConnectedEvent, main_session.trace.events)[0]
    pages = filter_events(ToolsListedEvent, main_session.trace.events)[0].pages

    async def probe_group(group: list[ClientProfile]) -> bool:
        """Return whether the server behaved as it did in `main_session`."""
        names = [profile.name for profile in group]
        async with semaphore, record(names, "handshake") as trace:
            trace.add_event(NoteEvent(topic=NoteTopic.HANDSHAKE, text=f"Connecting as {group[0].title}."))
            async with ProbeSession(suite, group[0], network=network, trace=trace) as session:
                # Processes that start concurrently are slower than the first one, which is not a server fault.
                session.timeout = max(session.timeout, 2 * _MAX_CONCURRENT_HANDSHAKES * main_connected.ms / 1000)
                await _probe_handshake(session, main_session, targets)
                with suppress(ProbeAbortedError):
                    await send_capability_controls(session, TraceIndex(trace.events, suite, profiles))
        if any(listed.pages != pages for listed in filter_events(ToolsListedEvent, trace.events)):
            text = f"{', '.join(names)} received a different tool list, which a separate trace evaluates."
            main_session.trace.add_event(
                NoteEvent(topic=NoteTopic.DIFFERENT_CATALOGUE, text=text, data={"clients": names})
            )
            return False
        return bool(filter_events(ToolsListedEvent, trace.events)) and not filter_events(FaultEvent, trace.events)

    groups = _group_profiles(profiles, main_session)
    uses_capabilities = bool(filter_events(ServerRequestEvent, main_session.trace.events))
    first_groups = (
        _select_covering_groups(groups, main_session.profile)
        if main_session.server.command and not uses_capabilities
        else groups
    )
    if not all(await asyncio.gather(*map(probe_group, first_groups))):
        await asyncio.gather(*(probe_group(group) for group in groups if group not in first_groups))


def _list_handshake_traits(profile: ClientProfile) -> set[tuple[str, object]]:
    capabilities = {(feature, profile.has_capability(feature)) for feature in CLIENT_FEATURES}
    return {("versions", build_handshake(profile).versions), ("apps", profile.apps), *capabilities}


def _select_covering_groups(
    groups: list[list[ClientProfile]], main_profile: ClientProfile
) -> list[list[ClientProfile]]:
    """Select greedily from `groups`, until they and `main_profile` have every trait that any group has."""
    traits = [_list_handshake_traits(group[0]) for group in groups]
    uncovered, selected = set().union(*traits) - _list_handshake_traits(main_profile), []
    while uncovered:
        index = max(range(len(groups)), key=lambda index: len(traits[index] & uncovered))
        selected.append(groups[index])
        uncovered -= traits[index]
    return selected


def _group_profiles(profiles: Mapping[str, ClientProfile], main_session: ProbeSession) -> list[list[ClientProfile]]:
    """Starting a process is expensive, so over stdio the profiles that differ only in name form one group."""
    groups: dict[object, list[ClientProfile]] = {}
    for profile in profiles.values():
        handshake_key = frozenset(_list_handshake_traits(profile))
        groups.setdefault(handshake_key if main_session.server.command else profile.name, []).append(profile)
    return [group for group in groups.values() if main_session.profile not in group]


async def _probe_handshake(session: ProbeSession, main_session: ProbeSession, targets: Sequence[ProbeTarget]) -> None:
    try:
        connection = await session.get_connection()
    except ServerFaultError:
        # If the handshake that succeeded earlier also fails now, this client is not the cause.
        session.profile = main_session.profile
        async with AsyncExitStack() as stack:
            await open_second_connection(session, stack, None)
        return
    with suppress(ServerFaultError, ProbeAbortedError):
        tools = (await connection.list_tools()).tools_by_name
        for target in targets:
            missing_features = [
                feature
                for feature in main_session.requested_features.get(target.name, ())
                if not session.profile.has_capability(feature)
            ]
            if missing_features and target.calls and target.name in tools:
                await session.send_probe(
                    target.name,
                    (target.successful_calls or target.calls)[0].arguments,
                    {"case": ProbeCase.WITHOUT_FEATURE, "feature": min(missing_features)},
                )
        await probe_ended_session(session)
