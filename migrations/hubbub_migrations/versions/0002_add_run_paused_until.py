"""Add runs.paused_until"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("runs", sa.Column("paused_until", sa.Double(), nullable=True))
