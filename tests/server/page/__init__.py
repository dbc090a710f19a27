"""The fleet page, served by the real app over the real coordinator, with no Temporal."""
