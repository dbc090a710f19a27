"""The HTTP side: the webhook receiver, the operator API, and the probes."""
