"""Telling each publisher about their own links, by mail."""
