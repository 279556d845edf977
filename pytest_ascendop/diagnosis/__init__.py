"""Says where an output is wrong and why, from the inputs and the output alone."""
