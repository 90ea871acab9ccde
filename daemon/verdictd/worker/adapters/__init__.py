"""Each adapter translates between one kind of caller and the engine, and does nothing else."""
