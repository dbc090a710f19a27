"""Histories that every later version must still replay."""
