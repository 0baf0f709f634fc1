"""The commands: each reads its options and calls the code that does the work.

That code is imported inside each command, so that --help loads none of it.
"""
