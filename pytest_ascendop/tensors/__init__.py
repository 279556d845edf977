"""Dtypes, rounding, layouts, tensor files and seeded data."""
