"""Who is told what, and when: tickets, chat threads and pages."""
