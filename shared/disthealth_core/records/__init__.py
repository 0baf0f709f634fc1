"""What is kept outside the log: sources, secrets, webhooks, contacts and incidents. No export holds it."""
