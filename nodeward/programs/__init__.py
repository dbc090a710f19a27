"""Finds and runs third-party programs, for the embedded Temporal and the lab."""
