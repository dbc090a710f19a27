"""Other people's programs, for the embedded Temporal and the lab: finding and running them."""
