"""Import job -> import outcome. Private: no name in this package is a public interface."""
