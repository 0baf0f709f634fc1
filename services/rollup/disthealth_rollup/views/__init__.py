"""Records as people and programs see them."""
