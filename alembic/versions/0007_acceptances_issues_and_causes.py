"""Labels, runs that nobody asked for, acceptances, issues, imported points, and a bisection's causes"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_WIDE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())


def _json(name: str, empty: str = "[]") -> sa.Column[object]:
    return sa.Column(name, sa.JSON(), nullable=False, server_default=empty)


def _table(name: str, *columns: sa.schema.SchemaItem, **refers: str) -> None:
    op.create_table(
        name,
        sa.Column("id", _WIDE, nullable=False),
        *(sa.Column(column, _WIDE, nullable=False) for column in refers),
        *columns,
        *(
            sa.ForeignKeyConstraint([column], [f"{table}.id"], name=op.f(f"fk_{name}_{column}"))
            for column, table in refers.items()
        ),
        sa.PrimaryKeyConstraint("id", name=op.f(f"pk_{name}")),
    )


def upgrade() -> None:
    op.add_column("pulls", sa.Column("labels", sa.JSON(), nullable=True))
    op.add_column("pulls", _flag("runs_due"))
    op.add_column("pulls", _json("suites_started"))
    op.add_column("builds", _flag("is_automatic"))
    op.add_column("attempts", _json("packages", "{}"))
    op.add_column("history_runs", _json("edited"))
    op.add_column("history_runs", _json("watched"))
    with op.batch_alter_table("points") as points:
        points.alter_column("build_id", existing_type=_WIDE, nullable=True)
        points.alter_column("verdict", existing_type=sa.Text(), nullable=True)
        points.add_column(sa.Column("base_value", sa.Double(), nullable=True))
        points.add_column(sa.Column("error", sa.Double(), nullable=True))
        points.add_column(_flag("benchmark_changed"))
    op.create_index(op.f("ix_points_build_id"), "points", ["build_id"])
    _suspects_to_causes()
    _table(
        "dropped_commits",
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("sha", sa.Text(), nullable=False),
        sa.UniqueConstraint("repo", "sha", name=op.f("uq_dropped_commits_repo_sha")),
    )
    _table(
        "acceptances",
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        pull_id="pulls",
        build_id="builds",
        benchmark_id="benchmark_results",
    )
    op.create_index(op.f("ix_acceptances_pull_id"), "acceptances", ["pull_id"])
    _table(
        "issues",
        sa.Column("repo", sa.Text(), nullable=False),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("commits", sa.JSON(), nullable=False),
        sa.Column("number", _WIDE, nullable=True),
        sa.UniqueConstraint("repo", "cause", name=op.f("uq_issues_repo_cause")),
    )
    _table(
        "reported_steps",
        sa.Column("level_before", sa.Double(), nullable=False),
        sa.Column("level_after", sa.Double(), nullable=False),
        sa.Column("is_undone", sa.Boolean(), nullable=False),
        sa.UniqueConstraint("issue_id", "point_id", name=op.f("uq_reported_steps_issue_id_point_id")),
        issue_id="issues",
        point_id="points",
    )


def _suspects_to_causes() -> None:
    op.add_column("bisections", _json("causes"))
    lists = (sa.column(name, sa.JSON()) for name in ("suspects", "causes"))
    table = sa.table("bisections", sa.column("id"), sa.column("confirmed", sa.Boolean()), *lists)
    connection = op.get_bind()
    for row in connection.execute(sa.select(table)).all():
        if row.suspects:
            cause = {"commits": row.suspects, "share": 1, "job_id": None, "confirmed": row.confirmed}
            connection.execute(sa.update(table).where(table.c.id == row.id).values(causes=[cause]))
    with op.batch_alter_table("bisections") as bisections:
        bisections.drop_column("suspects")
        bisections.drop_column("confirmed")
