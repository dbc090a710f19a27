"""Adds up the records of incidents."""
