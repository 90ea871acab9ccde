"""A worker is a process that decides. It keeps no state, and relays other routes to the coordinator."""
