from sqlalchemy import select

from hubbub.db.tables.jobs import WorkerRow
from hubbub_workers.runner.leases import reclaim_expired_leases


def test_a_worker_reclaims_expired_leases_but_not_its_own(database):
    with database.open_write_session() as session:
        session.add_all(WorkerRow(id=worker_id, lease_until=0) for worker_id in ("blocked", "frozen"))
        session.flush()
        reclaim_expired_leases(session, "blocked")
        assert session.scalars(select(WorkerRow.id)).all() == ["blocked"]
