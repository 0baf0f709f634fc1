"""HTTP, badges, web page, webhooks. Private: no name in this package is a public interface."""
