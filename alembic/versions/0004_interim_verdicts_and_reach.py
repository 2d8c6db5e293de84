"""The verdicts of a comparison in progress, why a benchmark was chosen, and which runs are partial"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_WIDE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("builds", sa.Column("is_partial", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("jobs", sa.Column("seconds_left", sa.Double(), nullable=True))
    op.add_column("benchmark_results", sa.Column("chosen", sa.Text(), nullable=False, server_default=""))
    op.create_table(
        "interim_verdicts",
        sa.Column("id", _WIDE, nullable=False),
        sa.Column("job_id", _WIDE, nullable=False),
        sa.Column("attempt_id", _WIDE, nullable=False),
        sa.Column("suite", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=True),
        sa.Column("result", sa.Text(), nullable=False),
        sa.Column("size", _WIDE, nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_interim_verdicts_job_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_interim_verdicts")),
    )
    op.create_index(op.f("ix_interim_verdicts_job_id"), "interim_verdicts", ["job_id"])
