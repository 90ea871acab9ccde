"""The engine applies the rules in order, and makes what follows from a decision. It does no I/O."""
