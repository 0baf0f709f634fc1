"""Source -> registered and withdrawn events. Private: no name in this package is a public interface."""
