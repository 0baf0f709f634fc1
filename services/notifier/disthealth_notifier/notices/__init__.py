"""Telling the operator, through Apprise."""
