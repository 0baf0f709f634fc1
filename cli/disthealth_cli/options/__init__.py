"""The options that several commands share, in groups. docs/settings.md is checked against these.

A group imports the code that it configures only when it is asked for its settings, so that --help loads none of it.
"""
