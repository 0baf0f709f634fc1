"""Events -> incidents, notices, mail and webhooks. Private: no name in this package is a public interface."""
