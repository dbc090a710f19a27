"""Disturbs every part of the engine at seeded moments, and judges the fleet afterwards."""
