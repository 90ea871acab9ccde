"""This feature notices saved policy files, loads them, and falls back on the last good policy."""
