"""What the larger commands do, and the logs that they write."""
