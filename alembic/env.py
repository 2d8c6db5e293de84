"""The service passes its own connection in. From the command line, the settings say where the database is."""

from alembic import context
from sqlalchemy import Connection

from dgl_bot.config.settings import read_settings
from dgl_bot.store.database import Database
from dgl_bot.store.migrations import altering
from dgl_bot.store.models import Table


def run(connection: Connection) -> None:
    context.configure(connection, target_metadata=Table.metadata, render_as_batch=True)
    with context.begin_transaction():
        context.run_migrations()


if given := context.config.attributes.get("connection"):
    run(given)
else:
    with altering(Database(read_settings(None).database)) as own:
        run(own)
