"""Squid runs this helper, which passes its questions on to the daemon. It must start quickly."""
