"""The HTTP routes, one area a module. Each lists its own in `OPERATIONS`."""
