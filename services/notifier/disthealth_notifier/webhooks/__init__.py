"""Posting each change to the programs that asked for it."""
