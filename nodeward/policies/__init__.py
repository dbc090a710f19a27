"""The rules of the engine, as pure functions and data. Nothing here does I/O or reads a clock."""
