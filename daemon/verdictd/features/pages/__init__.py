"""This feature renders the pages that filtered users see."""
