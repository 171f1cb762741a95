"""A job may run on several workers, projects take turns, and a worker says what it can't run."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("projects", sa.Column("last_turn", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("jobs", sa.Column("nodes", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("jobs", sa.Column("key_id", sa.String(16)))
    op.add_column("jobs", sa.Column("rendezvous", sa.JSON()))
    op.add_column("workers", sa.Column("fault", sa.Text()))
    op.add_column("workers", sa.Column("holds", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("workers", sa.Column("key_ids", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("workers", sa.Column("address", sa.Text(), nullable=False, server_default="127.0.0.1"))
    op.add_column("workers", sa.Column("machine", sa.Text(), nullable=False, server_default=""))
    op.add_column("workers", sa.Column("cache_stale_at", sa.Double(), nullable=False, server_default="0"))
    op.create_table(
        "gang_members",
        sa.Column("job_id", sa.String(32), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("worker_id", sa.String(32), nullable=False),
        sa.Column("slots", sa.JSON(), nullable=False),
        sa.Column("joined", sa.Boolean(), nullable=False),
        sa.Column("lease_until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("job_id", "rank", name="pk_gang_members"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_gang_members_job_id", ondelete="CASCADE"),
    )
