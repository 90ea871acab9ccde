"""This part reads and checks policy files, and compiles them into rules. It knows no model but by name."""
