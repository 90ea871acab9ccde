"""Documents are small named texts that every replica must agree on, such as the signing key."""

import sqlalchemy as sa

from verdictd.store.database import Database, insert_into, metadata, upsert

documents = sa.Table(
    "documents",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("content", sa.Text, nullable=False),
)


def read_document(connection: sa.Connection, name: str) -> str | None:
    content: str | None = connection.scalar(sa.select(documents.c.content).where(documents.c.name == name))
    return content


def write_document(connection: sa.Connection, name: str, content: str) -> None:
    upsert(connection, documents, [(name, content)])


def agree_on_document(database: Database, name: str, proposal: str) -> str:
    """Returns the stored text, which is the first proposal that arrived."""
    with database.write() as connection:
        connection.execute(
            insert_into(connection, documents).values((name, proposal)).on_conflict_do_nothing()
        )
        return read_document(connection, name) or proposal
