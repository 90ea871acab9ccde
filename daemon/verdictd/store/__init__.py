"""This part connects to the database, migrates it and backs it up. Features keep their own queries."""
