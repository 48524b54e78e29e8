"""Tests that a delete removes its record, and no other."""

import re
from collections.abc import Iterator

from hubbub.core.text import format_excerpt
from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub_workers.inspection.stored_values import find_changed_fields
from hubbub_workers.inspection.tool_metadata import get_description
from hubbub_workers.probes.experiments.results import InconclusiveError, confirm_hypothesis, refute_hypothesis
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes.entities import EntityCatalog, build_hypothesis, read_hypothesis
from hubbub_workers.probes.experiments.writes.field_values import MARKER_PATTERN
from hubbub_workers.probes.experiments.writes.record_store import RecordRead, RecordStore, iter_polls

_RETAINED_RECORD_PATTERN = re.compile(r"trash|\bbin\b|soft|archiv|restor|confirm|\bundo", re.IGNORECASE)


def form_delete_hypotheses(session: ExperimentSession) -> Iterator[Hypothesis]:
    for tools in EntityCatalog(session).writable_entities:
        if tools.can_create and tools.deleter:
            yield build_hypothesis("write-mismatch", "delete", tools, tools.deleter)


async def run_delete_experiment(session: ExperimentSession, hypothesis: Hypothesis) -> ExperimentResult:
    """Delete a record beside one that must stay. Any change to the record, or in what lists it, is a soft delete."""
    tools, template = read_hypothesis(hypothesis)
    async with RecordStore(session, tools) as store:
        sibling_id, sibling = await store.create_record()
        record_id, before = await store.create_record()
        marker = next(iter(MARKER_PATTERN.findall(str(before.content))), None)

        async def find_listed_record() -> RecordRead | None:
            return await store.find_listed_record(lambda record: store.has_id(record, record_id), marker)

        control, listed = await store.require_record(record_id), await find_listed_record()
        if not session.has_succeeded(call := await store.send_delete(record_id)):
            raise InconclusiveError(f"{template.tool} failed for a {tools.noun} that exists.")
        volatile_fields = set(find_changed_fields(before.fields, control.fields))
        async for _ in iter_polls():
            after = await store.read_record(record_id)
            is_unchanged = after and (
                set(find_changed_fields(control.fields, after.fields)) <= volatile_fields
                and (volatile_fields or control.content == after.content)
            )
            if not is_unchanged or (listed and not await find_listed_record()):
                if not await store.read_record(sibling_id):
                    return confirm_hypothesis(
                        title=f"{template.tool} deletes another {tools.noun} too",
                        detail=f"After {format_excerpt(record_id)} was deleted, {store.reader_name} no longer "
                        f"returns {format_excerpt(sibling_id)}.",
                        fix=f"Delete only the {tools.noun} whose id equals `{template.id_argument}`.",
                        evidence=[call, session.get_calls(store.reader_name)[-1]],
                        control=[sibling.call],
                        severity="error",
                    )
                return refute_hypothesis(f"The {tools.noun} was deleted.", [call])
        statements = f"{get_description(session.get_tool(template.tool))} {call.result}"
        is_retained = not listed and _RETAINED_RECORD_PATTERN.search(statements)
        if (
            not after
            or is_retained
            or store.is_write_deferred(call)
            or re.search("confirm", str(call.result), re.IGNORECASE)
        ):
            raise InconclusiveError(f"{template.tool} may keep the {tools.noun} readable, or delete it later.")
        if not listed and not session.has_succeeded(await store.send_delete(record_id)):
            return refute_hypothesis(f"A second delete failed, so the {tools.noun} is marked as deleted.", [call])
        return confirm_hypothesis(
            title=f"{template.tool} reports success, but the {tools.noun} remains",
            detail=f"After the call, {store.reader_name} returns {format_excerpt(record_id)} unchanged"
            f"{f', and {listed.call.tool} still lists it' if listed and tools.getter else ''}.",
            fix=f"Commit the deletion before {template.tool} returns, and return an error if it matched no "
            f"{tools.noun}. For a soft delete, omit the {tools.noun} from lists or mark it as deleted.",
            evidence=[call, after.call],
            control=[control.call],
            severity="error",
        )
