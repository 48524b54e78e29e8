"""The state of a run's hooks, as stored with the run and published under `run.hooks`."""

from typing import Literal

from pydantic import BaseModel

SERIAL_NOTICE = "Conversations run one at a time, because they may write and a hook resets state that they share."


class HookStatus(BaseModel):
    prepared: bool = False
    """Whether the `before_run` hooks have succeeded, and the `after_run` hooks have not run since."""
    serial: bool = False
    """Whether the conversations run one at a time."""
    cleanup: Literal["pending", "done", "failed"] | None = None
    """The result of the `after_conversation` and `after_run` hooks. None if the suite has neither."""
    cleanup_error: str | None = None
    """The error of the first of those hooks that failed."""

    @property
    def notices(self) -> list[str]:
        """The sentences that a report shows."""
        cleanup_notices = {"done": "The cleanup hooks succeeded.", "failed": f"Cleanup failed: {self.cleanup_error}"}
        notices = [SERIAL_NOTICE if self.serial else None, cleanup_notices.get(self.cleanup or "")]
        return [notice for notice in notices if notice]
