"""Leases, hosts, users, their passes, who changed what, and waiting notices."""

from uuid import uuid4

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "leases",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("live", sa.Boolean, nullable=False),
        sa.Column("state", sa.Integer, nullable=False),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("request_id", sa.Text),
        sa.Column("started", sa.BigInteger),
        sa.Column("ended", sa.BigInteger),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("first_change", sa.Text),
        sa.Column("data", sa.Text, nullable=False),
    )
    op.create_index(
        "leases_live", "leases", ["id"], sqlite_where=sa.text("live = 1"), postgresql_where=sa.text("live")
    )
    for column in ("state", "type", "owner"):
        op.create_index(
            f"history_by_{column}",
            "leases",
            [column, "id"],
            sqlite_where=sa.text("live = 0"),
            postgresql_where=sa.text("NOT live"),
        )
    given = sa.text("request_id IS NOT NULL")
    op.create_index(
        "leases_by_request_id",
        "leases",
        ["owner", "request_id"],
        unique=True,
        sqlite_where=given,
        postgresql_where=given,
    )
    ended = sa.text("ended IS NOT NULL")
    op.create_index(
        "leases_by_end", "leases", ["ended", "started"], sqlite_where=ended, postgresql_where=ended
    )
    op.create_table(
        "hosts",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("present", sa.Boolean, nullable=False),
        sa.Column("data", sa.Text, nullable=False),
    )
    site = op.create_table(
        "site",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("user_changes", sa.Integer, nullable=False),
    )
    op.bulk_insert(site, [{"id": uuid4().hex, "user_changes": 0}])
    op.bulk_insert(op.create_table("leader", sa.Column("term", sa.Text, primary_key=True)), [{"term": ""}])
    op.create_table(
        "users",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("admin", sa.Boolean, nullable=False),
        sa.Column("token_hash", sa.Text, nullable=False),
        sa.Column("host", sa.Text),
    )
    op.create_table(
        "passes",
        sa.Column("secret_hash", sa.Text, primary_key=True),
        sa.Column("purpose", sa.Text, nullable=False),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("token_hash", sa.Text, nullable=False),
        sa.Column("issued", sa.BigInteger, nullable=False),
        sa.Column("expires", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "changes",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("subject", sa.Integer, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("who", sa.Text, nullable=False),
        sa.Column("what", sa.Text, nullable=False),
    )
    op.create_index("changes_by_subject", "changes", ["kind", "subject"])
    op.create_table(
        "letters",
        sa.Column("place", sa.Integer, primary_key=True),
        sa.Column("destination", sa.Text, nullable=False),
        sa.Column("recipient", sa.Text, nullable=False),
        sa.Column("notice_id", sa.Text, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_index("letters_by_destination", "letters", ["destination", "place"])
