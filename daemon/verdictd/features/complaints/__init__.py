"""A complaint is a user's "this is wrong", sent from a page. This feature keeps them for review."""
