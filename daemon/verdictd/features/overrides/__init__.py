"""An override lifts a wrong block. This feature stores, shares and previews them."""
