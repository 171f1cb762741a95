"""A dataset has no task until its check has recognised one."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # SQLite can change a column only by copying its table, and the copy must be told to keep AUTOINCREMENT.
    with op.batch_alter_table("datasets", table_kwargs={"sqlite_autoincrement": True}) as datasets:
        datasets.alter_column("task", existing_type=sa.Text(), nullable=True)
