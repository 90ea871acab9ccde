"""The coordinator is the process that holds all state. It runs the workers and the features."""
