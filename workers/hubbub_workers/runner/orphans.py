"""Finds the runs whose command has died, and transfers them to the service's workers to be concluded."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic

from filelock import FileLock, Timeout
from sqlalchemy import select, update

from hubbub.core.settings import Settings
from hubbub.db.database import Session
from hubbub.db.tables.jobs import WorkerRow
from hubbub.db.tables.runs import RunRow
from hubbub_workers.runner.leases import release_owner_leases

_STOP_DETAIL = "the command that ran it was killed"


def get_lock_path(settings: Settings, owner: str) -> Path:
    """Return the file that a running command locks. The operating system releases the lock when the command dies."""
    return settings.home.expanduser() / "commands" / f"{owner}.lock"


@contextmanager
def hold_owner_lock(settings: Settings, owner: str) -> Iterator[None]:
    """Mark `owner` as alive until the block exits, then delete its lock file."""
    settings.ensure_directory("commands")
    path = get_lock_path(settings, owner)
    with _create_lock(path):
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def is_lock_held(settings: Settings, owner: str) -> bool | None:
    """Return None if there is no lock file: the command has exited, or has another HUBBUB_HOME."""
    path = get_lock_path(settings, owner)
    if not path.exists():
        return None
    try:
        with _create_lock(path).acquire(blocking=False):
            return False
    except Timeout:
        return True


def _create_lock(path: Path) -> FileLock:
    # A soft lock is a marker file, which the operating system does not release when its process dies.
    return FileLock(path, thread_local=False, fallback_to_soft=False)


class OrphanSweeper:
    def __init__(self) -> None:
        self._leaseless_since: dict[str, float] = {}

    def stop_orphaned_runs(self, session: Session) -> None:
        """Call this after `reclaim_expired_leases`. A stopped run is concluded with no call to a server or a model."""
        is_unfinished = RunRow.status.in_(("checking", "running", "concluding"))
        has_lease = select(WorkerRow.id).where(WorkerRow.owner == RunRow.owner).exists()
        query = select(RunRow.owner, has_lease).where(is_unfinished, RunRow.owner.is_not(None))
        owners = {str(owner): is_leased for owner, is_leased in session.execute(query)}
        now = monotonic()
        self._leaseless_since = {
            owner: self._leaseless_since.get(owner, now) for owner, is_leased in owners.items() if not is_leased
        }
        for owner in owners:
            is_alive = is_lock_held(session.settings, owner)
            if is_alive is None:
                # A command can create its run before it takes its lease, so it gets one lease period to do that.
                is_alive = now - self._leaseless_since.get(owner, now) < session.settings.lease_seconds
            if not is_alive:
                release_owner_leases(session, owner)
                orphaned = update(RunRow).where(RunRow.owner == owner, is_unfinished)
                session.execute(orphaned.where(RunRow.stop.is_(None)).values(stop="hubbub", stop_detail=_STOP_DETAIL))
                session.execute(orphaned.values(owner=None))
                get_lock_path(session.settings, owner).unlink(missing_ok=True)
