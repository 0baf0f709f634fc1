"""Events and the clock -> jobs. Private: no name in this package is a public interface."""
