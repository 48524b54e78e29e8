"""Add the state and the result of a guest chat's diagnosis"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("chats", sa.Column("diagnosis_status", sa.Text(), nullable=True))
    op.add_column("chats", sa.Column("diagnosis_detail", sa.Text(), nullable=True))
    op.add_column("chats", sa.Column("diagnosis_job_id", sa.Text(), nullable=True))
    op.add_column("chats", sa.Column("experience", sa.JSON(none_as_null=True), nullable=True))
    op.create_index("ix_chats_diagnosis_status", "chats", ["diagnosis_status"])
