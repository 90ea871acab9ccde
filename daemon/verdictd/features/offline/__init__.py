"""This feature decides with no daemon, for `check` and `policy`. It only reads the state folder."""
