"""What a build is for, a stage's matrix and conditions, and the branches and tags that are built"""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("builds", sa.Column("event", sa.Text(), nullable=False, server_default="pull_request"))
    op.execute("UPDATE builds SET event = 'push' WHERE pull_id IS NULL")
    for name in ("group", "label"):
        op.add_column("jobs", sa.Column(name, sa.Text(), nullable=True))
    for name in ("always", "allow_failure"):
        op.add_column("jobs", sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false()))
    for name in ("ref_patterns", "seen_refs"):
        op.add_column("repositories", sa.Column(name, sa.JSON(), nullable=False, server_default="{}"))
