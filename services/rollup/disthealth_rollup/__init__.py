"""Events -> state, changes and answers. Private: no name in this package is a public interface."""
