"""Builds the tracker that the config names. A new one is registered here."""

from nodeward.adapters.tickets.base import Tracker
from nodeward.adapters.tickets.client import Timing
from nodeward.adapters.tickets.github import GitHubBackend
from nodeward.adapters.tickets.idempotent import IdempotentTracker
from nodeward.adapters.tickets.jira import JiraBackend
from nodeward.adapters.tickets.servicenow import ServiceNowBackend
from nodeward.adapters.tickets.webhook import WebhookTracker
from nodeward.config.tickets import Tickets


def open_tracker(settings: Tickets, timing: Timing | None = None) -> Tracker | None:
    """Rate limits are kept by the tracker that this returns, so share it."""
    timing = timing or Timing()
    if settings.webhook:
        return WebhookTracker(settings.webhook, timing)
    if settings.jira:
        return IdempotentTracker(JiraBackend(settings.jira, timing), settings.jira, timing)
    if settings.github:
        return IdempotentTracker(GitHubBackend(settings.github, timing), settings.github, timing)
    if settings.servicenow:
        return IdempotentTracker(
            ServiceNowBackend(settings.servicenow, timing), settings.servicenow, timing
        )
    return None
