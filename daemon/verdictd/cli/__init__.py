"""Each module here is one command: it offers `command`, reads the options and calls the part that works.

A command imports that part inside its function, so that `--help` and the other commands start quickly.
"""
