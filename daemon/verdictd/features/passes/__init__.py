"""A pass lets one client continue past a warning. This feature grants and shares them."""
