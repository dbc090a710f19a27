"""What is known of hardware faults: the catalog, and how to read each source."""
