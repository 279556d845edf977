"""The ways to run a kernel: a function, a torch callable, a command, or recorded files."""
