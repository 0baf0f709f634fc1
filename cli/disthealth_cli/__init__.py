"""The command line and the wiring. Only `disthealth_cli.api` is a public interface."""
