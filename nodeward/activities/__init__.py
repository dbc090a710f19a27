"""The steps that touch the world. Each is safe to run twice."""
