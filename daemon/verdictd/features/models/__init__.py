"""This feature registers models, and settles which of them serves."""
