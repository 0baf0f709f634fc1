"""Statuses as documents that both the command line and the HTTP API give."""
