"""Groups a run's writes by record, and selects the isolation methods that suit its server."""

from urllib.parse import urlsplit

from hubbub.schemas.suite.placeholders import CONVERSATION_ID, contains_placeholder
from hubbub.schemas.suite.suite import Suite
from hubbub.schemas.writes import IsolationMethod, WriteReport, WrittenRecord
from hubbub_workers.inspection.write_effects import RecordKey
from hubbub_workers.jobs.conclude.writes.calls import Write

MAX_LISTED_RECORDS = 10_000
_EFFECT_ORDER = ("deleted", "changed", "created")


def build_write_report(writes: list[Write]) -> WriteReport:
    """Deletions are listed first, so that the limit never omits them in favour of creations."""
    records: dict[tuple[str, str | None, RecordKey], WrittenRecord] = {}
    for write in sorted(writes, key=lambda write: write.start_time):
        for key in write.targets or [RecordKey(write.entity, "")]:
            record = records.get((write.effect, write.server, key)) or WrittenRecord(
                effect=write.effect,
                entity=key.entity,
                id=key.id or None,
                tools=[],
                call_count=0,
                conversation=write.source.id,
                server=write.server,
            )
            records[write.effect, write.server, key] = record
            record.call_count += 1
            record.is_deleted_later = False
            record.tools += [] if write.tool in record.tools else [write.tool]
            if write.effect == "deleted" and key.id and (created := records.get(("created", write.server, key))):
                created.is_deleted_later = True
    ordered = sorted(records.values(), key=lambda record: _EFFECT_ORDER.index(record.effect))
    return WriteReport(
        records=ordered[:MAX_LISTED_RECORDS], omitted_record_count=max(0, len(ordered) - MAX_LISTED_RECORDS)
    )


def is_conversation_isolated(suite: Suite, persona_name: str | None) -> bool:
    """Whether a conversation of the persona has its own server or tenant, or runs alone after a reset."""
    server = suite.server
    persona = next((persona for persona in suite.personas if persona.name == persona_name), None)
    identity = suite.identities.get((persona.identity if persona else None) or server.identity or "")
    credentials = [(owner.headers, owner.env) for owner in (server, persona, identity) if owner]
    connection_settings = [server.url, server.command, server.cwd, *map(list, credentials)]
    is_reset_by_tool = suite.concurrency == 1 and bool(server.setup)
    return bool(
        server.start
        or contains_placeholder(connection_settings, CONVERSATION_ID)
        or suite.hooks.resets_shared_state
        or is_reset_by_tool
    )


def list_isolation_methods(suite: Suite) -> list[IsolationMethod]:
    """`server.start` suits only an HTTP server that runs on this machine."""
    host = urlsplit(suite.server.url or "").hostname
    return ["start", "tenant", "hooks"] if host in ("localhost", "127.0.0.1", "::1") else ["tenant", "hooks"]
