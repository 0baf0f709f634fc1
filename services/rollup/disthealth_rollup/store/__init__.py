"""The state as the rollup keeps it, and the answers to queries."""
