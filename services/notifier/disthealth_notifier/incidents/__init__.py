"""Finding the one cause behind many failures."""
