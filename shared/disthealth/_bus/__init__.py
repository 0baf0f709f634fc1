"""NATS JetStream: the logs, the work queues, and who may do what when."""
