"""These tables hold labels, the audit sample, and the evidence on drift and shadow models."""
