"""The Prometheus rules and exporter fields that nodeward ships."""
