"""Import outcome -> verdict event. Private: no name in this package is a public interface."""
