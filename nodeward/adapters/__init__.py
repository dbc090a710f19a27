"""The outside world. Only these modules import a vendor's client."""
