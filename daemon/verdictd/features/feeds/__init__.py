"""This feature downloads other people's lists and keeps them fresh."""
