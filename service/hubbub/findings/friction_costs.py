"""Sums the cost of each finding over a run's conversations."""

from sqlalchemy import select

from hubbub.db.database import Session
from hubbub.db.tables.findings import DetectionRow
from hubbub.schemas.finding_kinds import DESIGN_KINDS
from hubbub.schemas.friction import FrictionCost


def sum_friction_costs(session: Session, run_id: str) -> dict[str, FrictionCost]:
    """Return the total cost by the finding's fingerprint. Findings without a measured cost are omitted."""
    # The sum is not computed in SQL, because Postgres cannot index into a JSON value that contains an escaped NUL.
    query = select(DetectionRow.finding, DetectionRow.body).where(
        DetectionRow.run_id == run_id, DetectionRow.kind.in_(DESIGN_KINDS)
    )
    costs: dict[str, FrictionCost] = {}
    with session.connection().execute(query.execution_options(yield_per=500)) as rows:
        for fingerprint, body in rows:
            if cost := body.get("cost"):
                costs[fingerprint] = costs.get(fingerprint, FrictionCost()) + FrictionCost(**cost)
    return costs
