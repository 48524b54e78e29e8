"""Collects a suite's fixed calls, prompts and goals as test items, which share one run."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pytest
from filelock import FileLock

from hubbub.core.errors import HubbubError
from hubbub.core.identifiers import compute_fingerprint
from hubbub.core.settings import Settings
from hubbub.core.text import format_excerpt
from hubbub.reports.gate.cases import GateCase, compute_case_key
from hubbub.schemas.suite.checks import PromptCheck
from hubbub.suite_files.loader import load_suite
from hubbub.suite_files.masking import mask_suite
from hubbub_sdk import api
from hubbub_sdk.api.assertions import format_cases
from hubbub_sdk.api.errors import translate_errors

type ItemGroup = Literal["verdict", "call", "prompt", "goal"]
MAX_NAME_CHARS = 80


class SuiteFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            with translate_errors():
                suite = load_suite(self.path)
        except HubbubError as error:
            raise self.CollectError(str(error)) from None
        masked = mask_suite(suite)
        yield SuiteItem.from_parent(self, name="verdict", group="verdict")
        for index, call in enumerate(masked.calls):
            yield self._create_item("call", index, call.tool)
        for index, prompt in enumerate(masked.prompts):
            yield self._create_item("prompt", index, prompt.say, goal_text=suite.prompts[index].say)
        goal_texts = [goal.want for persona in suite.personas for goal in persona.goals]
        labels = [f"{persona.name}: {goal.want}" for persona in masked.personas for goal in persona.goals]
        for index, (label, goal_text) in enumerate(zip(labels, goal_texts, strict=True)):
            yield self._create_item("goal", index, label, goal_text=goal_text)

    @cached_property
    def result(self) -> api.Report | HubbubError:
        """An error is cached too, so that each item does not start the run again."""
        try:
            session_id = getattr(self.config, "workerinput", {}).get("testrunuid")
            return self._load_shared_report(session_id) if session_id else self._run_selected_items()
        except HubbubError as error:
            return error

    def _create_item(self, group: ItemGroup, index: int, label: str, goal_text: str | None = None) -> SuiteItem:
        name = f"{group}[{index + 1}-{format_excerpt(label, MAX_NAME_CHARS)}]"
        return SuiteItem.from_parent(self, name=name, group=group, index=index, label=label, goal_text=goal_text)

    def _run_selected_items(self) -> api.Report:
        items = [item for item in self.session.items if isinstance(item, SuiteItem) and item.path == self.path]
        goal_texts = [item.goal_text for item in items if item.goal_text]
        return api.run_swarm(self.path, goals=goal_texts) if goal_texts else api.check_server(self.path)

    def _load_shared_report(self, session_id: str) -> api.Report:
        """The first pytest-xdist worker runs the suite and the others read its report, so the budget is spent once."""
        path = Settings().ensure_directory("pytest") / compute_fingerprint(str(self.path))
        with FileLock(path.with_suffix(".lock")):
            stored_session_id, _, run_id = (path.read_text() if path.exists() else "").partition(" ")
            if stored_session_id == session_id:
                return api.get_report(run_id)
            report = self._run_selected_items()
            path.write_text(f"{session_id} {report.run.id}")
            return report


class SuiteItem(pytest.Item):
    parent: SuiteFile

    def __init__(
        self, *, group: ItemGroup, index: int = 0, label: str = "", goal_text: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._group, self._index, self._label, self.goal_text = group, index, label, goal_text
        if goal_text:
            self.add_marker("hubbub_model")

    def runtest(self) -> None:
        if isinstance(report := self.parent.result, HubbubError):
            pytest.fail(str(report), pytrace=False)
        if not (cases := self._select_cases(report)):
            pytest.fail(f"{report.title} has no result for this item: {'; '.join(report.run.reasons)}", pytrace=False)
        if failures := [case for case in cases if case.status in ("failed", "undecided")]:
            pytest.fail(format_cases(report, failures), pytrace=False)
        if self._group != "verdict" and (misses := [case for case in cases if case.status != "passed"]):
            # For `pytest.xfail`, pytest would parse the source of each frame to build a traceback that it never shows.
            reason = f"does not affect the verdict: {format_excerpt(misses[0].message, 300)}"
            raise pytest.xfail.Exception(reason, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def _select_cases(self, report: api.Report) -> list[GateCase]:
        if self._group == "verdict":
            return [case for case in report.gate.cases if case.group not in ("call", "prompt", "goal")]
        cases = [case for case in report.gate.cases if case.group == self._group]
        if self._group == "call":
            return cases[self._index : self._index + 1]
        if self._group == "prompt":
            key = compute_case_key(PromptCheck.model_validate(report.suite["prompts"][self._index]))
            return [case for case in cases if case.key == key]
        return [case for case in cases if case.name == self._label]
