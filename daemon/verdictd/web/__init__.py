"""The worker and the coordinator both use this HTTP plumbing."""
