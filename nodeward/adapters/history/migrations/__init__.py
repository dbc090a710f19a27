"""Alembic's scripts. Revisions are numbered, and `tables.VERSION` names the latest."""
