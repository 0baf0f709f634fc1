"""The guarded HTTP client, and the limits for each host."""
