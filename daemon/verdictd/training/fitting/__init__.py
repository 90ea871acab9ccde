"""Each module here holds one step of `training.fit`."""
