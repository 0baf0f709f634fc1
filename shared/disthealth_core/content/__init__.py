"""Telling what bytes are, and whether they parse."""
