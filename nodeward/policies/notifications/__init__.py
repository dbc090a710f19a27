"""Which chat threads exist, and when each is updated."""
