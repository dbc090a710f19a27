"""Kubernetes, through the official asyncio client."""
