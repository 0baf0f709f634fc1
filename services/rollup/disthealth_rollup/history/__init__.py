"""The log as a whole: exporting, replaying, auditing, restoring and repairing it."""
