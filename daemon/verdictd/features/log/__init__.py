"""This feature keeps the log of blocks and warnings: it writes, bounds, searches and erases it."""
