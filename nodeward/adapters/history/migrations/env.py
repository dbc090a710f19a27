"""Alembic runs this file. The caller holds the transaction and the lock."""

from alembic import context

from nodeward.adapters.history.tables import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
