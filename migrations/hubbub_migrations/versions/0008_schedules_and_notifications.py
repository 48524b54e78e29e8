"""Add the state of projects' schedules and of runs' notifications"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("projects", sa.Column("next_run_at", sa.DateTime(), nullable=True))
    op.add_column("projects", sa.Column("schedule_problem", sa.Text(), nullable=True))
    op.add_column("runs", sa.Column("from_cli", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("runs", sa.Column("notifications", sa.JSON(none_as_null=True), nullable=True))
