"""Values and decisions that the services share. Nothing here does I/O or reads a clock."""
