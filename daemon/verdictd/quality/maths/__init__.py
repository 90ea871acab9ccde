"""This part computes counts, ratios, intervals and samples. It has no I/O and no clock."""
