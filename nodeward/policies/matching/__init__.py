"""From an alert or a node condition to a fault on a node."""
