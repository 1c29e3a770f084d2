"""Alembic runs this to migrate, inside the caller's transaction."""

from alembic import context

from haizea_rm.store.database.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
