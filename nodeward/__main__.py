"""`python -m nodeward`."""

from nodeward.cli.main import main

main()
