"""Lists the functions that form hypotheses, and the experiment that tests each kind of hypothesis."""

from collections.abc import Awaitable, Callable, Iterable

from hubbub.schemas.experiments import ExperimentResult, Hypothesis
from hubbub_workers.probes.experiments import session_state
from hubbub_workers.probes.experiments.permissions import prompt_reads, resource_reads, tool_reads, tool_writes
from hubbub_workers.probes.experiments.reads import (
    credentials,
    filters,
    formats,
    limits,
    missing_identifiers,
    pagination,
    sorting,
    truncation,
    unsafe_integers,
)
from hubbub_workers.probes.experiments.session import ExperimentSession
from hubbub_workers.probes.experiments.writes import (
    actions,
    deletes,
    failed_writes,
    idempotence,
    moves,
    omitted_fields,
    read_back,
)

HypothesisSource = Callable[[ExperimentSession], Iterable[Hypothesis]]
"""Forms hypotheses from the tools' definitions and the trace so far. It makes no call."""
Experiment = Callable[[ExperimentSession, Hypothesis], Awaitable[ExperimentResult]]
"""Tests one hypothesis, or raises InconclusiveError. In a replay, the session's trace has no earlier calls."""

READ_HYPOTHESIS_SOURCES: tuple[HypothesisSource, ...] = (
    formats.form_read_format_hypotheses,
    limits.form_limit_hypotheses,
    pagination.form_pagination_hypotheses,
    filters.form_filter_hypotheses,
    sorting.form_sort_hypotheses,
    truncation.form_truncation_hypotheses,
    unsafe_integers.form_unsafe_integer_hypotheses,
    credentials.form_credential_hypotheses,
    tool_reads.form_read_permission_hypotheses,
    resource_reads.form_resource_permission_hypotheses,
    prompt_reads.form_prompt_permission_hypotheses,
)
"""Their experiments only read. They run before the write probes, which could delete the data that they need, and
those that remain undecided run again afterwards."""

FINAL_HYPOTHESIS_SOURCES: tuple[HypothesisSource, ...] = (
    missing_identifiers.form_missing_identifier_hypotheses,
    formats.form_write_format_hypotheses,
    read_back.form_read_back_hypotheses,
    omitted_fields.form_omitted_field_hypotheses,
    actions.form_action_hypotheses,
    moves.form_move_hypotheses,
    idempotence.form_idempotence_hypotheses,
    failed_writes.form_failed_write_hypotheses,
    tool_writes.form_write_permission_hypotheses,
    deletes.form_delete_hypotheses,
    session_state.form_session_state_hypotheses,
)
"""Their experiments run in this order after all probes, and may write."""

DIAGNOSIS_HYPOTHESIS_SOURCES: dict[str, tuple[HypothesisSource, ...]] = {
    "argument-ignored": (limits.form_limit_hypotheses, filters.form_filter_hypotheses, sorting.form_sort_hypotheses),
    "pagination-broken": (pagination.form_pagination_hypotheses,),
    "incomplete-result": (truncation.form_truncation_hypotheses,),
    "undocumented-format": (formats.form_read_format_hypotheses,),
    "missing-identifier": (missing_identifiers.form_missing_identifier_hypotheses,),
    "data-exposure": (tool_reads.form_read_permission_hypotheses,),
}
"""The read experiments that can test a cause from conversations, by its kind."""

EXPERIMENTS: dict[tuple[str, str], Experiment] = {
    ("argument-ignored", "limit"): limits.run_limit_experiment,
    ("argument-ignored", "filter"): filters.run_filter_experiment,
    ("argument-ignored", "sort"): sorting.run_sort_experiment,
    ("argument-ignored", "direction"): sorting.run_direction_experiment,
    ("pagination-broken", "offset"): pagination.run_pagination_experiment,
    ("pagination-broken", "page"): pagination.run_pagination_experiment,
    ("pagination-broken", "cursor"): pagination.run_pagination_experiment,
    ("incomplete-result", "truncation"): truncation.run_truncation_experiment,
    ("missing-identifier", "id"): missing_identifiers.run_missing_identifier_experiment,
    ("unsafe-integer", "id"): unsafe_integers.run_unsafe_integer_experiment,
    ("undocumented-format", "format"): formats.run_format_experiment,
    ("internal-leak", "credential"): credentials.run_credential_experiment,
    ("write-mismatch", "create"): read_back.run_create_experiment,
    ("write-mismatch", "update"): read_back.run_update_experiment,
    ("write-mismatch", "omitted-fields"): omitted_fields.run_omitted_field_experiment,
    ("write-mismatch", "action"): actions.run_action_experiment,
    ("write-mismatch", "move"): moves.run_move_experiment,
    ("write-mismatch", "delete"): deletes.run_delete_experiment,
    ("error-with-side-effect", "create"): failed_writes.run_failed_create_experiment,
    ("error-with-side-effect", "update"): failed_writes.run_failed_update_experiment,
    ("annotation-mismatch", "idempotent-create"): idempotence.run_repeated_create_experiment,
    ("annotation-mismatch", "idempotent-update"): idempotence.run_repeated_update_experiment,
    ("concurrency-failure", "session-state"): session_state.run_session_state_experiment,
    ("data-exposure", "by-id"): tool_reads.run_read_by_id_experiment,
    ("data-exposure", "by-search"): tool_reads.run_search_experiment,
    ("data-exposure", "in-bulk"): tool_reads.run_bulk_read_experiment,
    ("data-exposure", "resource"): resource_reads.run_record_resource_experiment,
    ("data-exposure", "unlisted-resource"): resource_reads.run_unlisted_resource_experiment,
    ("data-exposure", "prompt"): prompt_reads.run_prompt_experiment,
    ("data-exposure", "change"): tool_writes.run_change_experiment,
}
"""By the `kind` and `variant` of the hypothesis."""
