"""Each folder holds one feature, with its table and its service. None knows the daemon that runs it."""
