"""All that knows of older stored formats. Nothing imports it: it is loaded as an entry point."""
