"""Whether a runner has said that it stops"""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("runners", sa.Column("has_left", sa.Boolean(), nullable=False, server_default=sa.false()))
