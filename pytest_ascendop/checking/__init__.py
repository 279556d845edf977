"""`check_kernel`: a kernel and its reference, called with the arguments of an ordinary test."""
