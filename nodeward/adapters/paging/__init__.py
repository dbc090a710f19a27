"""Pagers, which wake a person."""
