"""What was lost or held up through no fault of the code, and how new the forge's last answer was"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_WIDE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    for table in ("inbox", "outbox"):
        op.add_column(table, sa.Column("failures", _WIDE, nullable=False, server_default="0"))
    op.add_column("pulls", sa.Column("updated_at", sa.Double(), nullable=False, server_default="0"))
    op.add_column("attempts", sa.Column("was_lost", sa.Boolean(), nullable=False, server_default=sa.false()))
    for table in ("builds", "attempts"):
        op.add_column(table, sa.Column("outage_seconds", sa.Double(), nullable=False, server_default="0"))
    op.create_index(op.f("ix_attempts_runner_id_id"), "attempts", ["runner_id", "id"])
    op.add_column("runners", sa.Column("resting_until", sa.Double(), nullable=True))
    op.add_column("runners", sa.Column("last_comparison_id", _WIDE, nullable=True))
    op.add_column("builds", sa.Column("default_branch", sa.Text(), nullable=True))
