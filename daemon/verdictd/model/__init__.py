"""This part scores URLs with a trained model, and holds the shipped one. It needs numpy alone."""
