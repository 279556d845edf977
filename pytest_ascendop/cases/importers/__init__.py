"""Converts other tools' case lists. Whatever cannot be carried over is listed."""
