"""This part reads labels, and fits and judges models. Only fitting and plots need the `train` extra."""
