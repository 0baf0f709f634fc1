"""Whether the monitor itself is doing its work."""
