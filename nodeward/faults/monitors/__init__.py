"""The monitors that write node conditions: each one's types, and how it words its errors."""
