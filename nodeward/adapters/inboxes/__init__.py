"""Where the owners of jobs can be sent a message."""
