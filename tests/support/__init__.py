"""Real things for tests to talk to: a broker, web servers, a running system."""
