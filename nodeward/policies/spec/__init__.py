"""The policy's schema."""
