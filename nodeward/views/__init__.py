"""What people read. Sentences are made here, and no decision depends on them."""
