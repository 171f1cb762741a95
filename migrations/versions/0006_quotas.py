"""Each project's storage quota, and the ledger of the bytes that it stores."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("projects", sa.Column("quota_bytes", sa.BigInteger))
    op.add_column("blobs", sa.Column("counted", sa.Boolean, nullable=False, server_default=sa.true()))
    op.create_table(
        "storage_ledger",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("project_id", sa.Integer, nullable=False),
        sa.Column("bytes", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("seq", name="pk_storage_ledger"),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name="fk_storage_ledger_project_id"),
    )
    op.execute("INSERT INTO storage_ledger (project_id, bytes) SELECT project_id, sum(size) FROM blobs GROUP BY 1")
