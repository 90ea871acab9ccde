"""Stored scores name their categories, and stored URLs lose their sessions.

Replicas of the schema before go on working meanwhile, since each new column's default fits their rows.
"""

import re
import time

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

#: This matches `;jsessionid=...` and its like, and the segment in which ASP.NET keeps a session.
_PATH_PARAMETERS = re.compile(r";[^/;=]*=[^/]*|/\((?:[A-Z]\([^/()]*\))+\)(?![^/;])")


def upgrade() -> None:
    keys = {"decision_log": "id", "labels": "key", "audit_sample": "id", "reports": "id"}
    stripped = sum(_strip_sessions(table, key) for table, key in keys.items())
    if stripped and op.get_bind().dialect.name == "sqlite":  # the file is owed a wipe
        note = sa.text("INSERT OR REPLACE INTO documents VALUES ('history deleted', :now)")
        op.execute(note.bindparams(now=repr(time.time())))
    # These come last, since they lock the tables against readers until the end.
    for table in ("labels", "audit_sample"):
        standard = "phishing\tmalware\tadult\tgambling"
        op.add_column(table, sa.Column("categories", sa.Text, nullable=False, server_default=standard))
        op.add_column(table, sa.Column("other_scores", sa.LargeBinary))
        op.add_column(table, sa.Column("others_enabled", sa.Text, nullable=False, server_default=""))


def _strip_sessions(name: str, key: str) -> int:
    connection, table = op.get_bind(), sa.table(name, sa.column(key), sa.column("url"), sa.column("receipt"))
    query = sa.select(table.c[key], table.c.url).where(table.c.url.like("%;%=%") | table.c.url.like("%/(%"))
    rows = [
        {"row": row, "url": bare}
        for row, url in connection.execute(query)
        if (bare := _PATH_PARAMETERS.sub("", url)) != url
    ]
    if rows:
        update = table.update().where(table.c[key] == sa.bindparam("row"))
        # A complaint's receipt signs the session too, and would no longer fit.
        connection.execute(update.values(receipt=None) if name == "reports" else update, rows)
    return len(rows)
