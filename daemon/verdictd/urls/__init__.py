"""This part gives a URL its one canonical form, its site, and the URLs that it wraps."""
