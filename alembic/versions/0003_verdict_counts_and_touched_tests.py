"""A comparison's counts on its build, and which failing tests a pull request touches"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("builds", sa.Column("verdict_counts", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column(
        "test_results", sa.Column("touched", sa.Boolean(), nullable=False, server_default=sa.false())
    )
