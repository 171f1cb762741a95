"""Columns for sweeps, for training from a parent, and for encrypted blobs. Rows from before have null in all."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("trial", sa.Integer(), nullable=True))
    op.add_column("jobs", sa.Column("overrides", sa.JSON(), nullable=True))
    op.add_column("jobs", sa.Column("model_spec", sa.JSON(), nullable=True))
    op.add_column("blobs", sa.Column("key_id", sa.String(16), nullable=True))
