"""Runs a site's own actions: a command, an SSH command or a pod."""
