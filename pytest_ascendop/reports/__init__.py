"""Reports: writing, reading, archiving and comparing them. Nothing here runs a case."""
