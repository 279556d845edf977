"""Case files: reading, expanding, writing and importing them."""
