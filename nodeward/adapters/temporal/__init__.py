"""Temporal as seen from outside a workflow: the client, and the embedded server."""
