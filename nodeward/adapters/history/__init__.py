"""The database of finished incidents: SQLite, or PostgreSQL."""
