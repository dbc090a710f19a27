"""Which pods a drain evicts, and which jobs it waits for."""
