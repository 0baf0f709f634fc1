"""What the services say to each other: events, jobs and queries. No I/O."""
