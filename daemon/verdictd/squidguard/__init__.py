"""This part makes a policy of a squidGuard configuration. It follows what squidGuard 1.6 really does."""
