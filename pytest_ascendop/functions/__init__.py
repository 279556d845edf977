"""The functions and files that users name: finding, loading and calling them."""
