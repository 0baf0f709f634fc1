"""From events to records and changes, with no I/O, no clock and no settings."""
