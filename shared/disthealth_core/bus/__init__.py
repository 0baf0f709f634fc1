"""NATS JetStream: the connection, the logs, queues, leases and the key-value store."""
