"""The workflows. They record decisions and carry them out, and hold no policy of their own."""
