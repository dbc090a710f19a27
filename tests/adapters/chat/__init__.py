"""The chat service, against a stand-in."""
