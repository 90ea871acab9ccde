"""This feature holds the tokens that operators sign in with, and the signing key."""
