"""The coordinator serves the pages to filtered users through this listener."""
