"""The limits and the breaker across all clusters."""
