"""Case to Result. Nothing here knows of pytest."""
