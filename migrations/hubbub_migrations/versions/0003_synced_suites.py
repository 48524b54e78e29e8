"""Record the values that runs of a suite wrote to a project"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("projects", sa.Column("encrypted_synced_suite", sa.Text(), nullable=True))
    # Until now each run from the command line wrote its whole suite to the project.
    op.execute(
        """
        UPDATE projects SET encrypted_synced_suite = (
            SELECT sealed_suite FROM runs
            WHERE project_id = projects.id AND owner IS NOT NULL AND number IS NOT NULL
            ORDER BY number DESC LIMIT 1
        ) WHERE trusted
        """
    )
