"""Trackers on loopback, with the limits and oddities that their makers document."""

from .base import SECRET, StandIn, Ticket
from .github import GitHub
from .jira import JiraCloud, JiraDataCenter
from .servicenow import ServiceNow
from .webhook import Webhook

READABLE = [JiraCloud, JiraDataCenter, GitHub, ServiceNow]

__all__ = [
    "READABLE",
    "SECRET",
    "GitHub",
    "JiraCloud",
    "JiraDataCenter",
    "ServiceNow",
    "StandIn",
    "Ticket",
    "Webhook",
]
