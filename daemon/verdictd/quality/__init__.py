"""This part turns labels into live precision, recall and false-positive rate."""
