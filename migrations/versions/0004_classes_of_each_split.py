"""A dataset records the classes of each split, so that a gate on another is refused before any training."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("split_classes", sa.JSON()))
