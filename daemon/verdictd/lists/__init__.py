"""This part reads the list dialects, and compiles their entries into memory-mapped tables."""
