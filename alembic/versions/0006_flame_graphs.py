"""A slowdown's flame graph"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("benchmark_results", sa.Column("flame", sa.JSON(), nullable=False, server_default="[]"))
