"""Running the services: their list, their supervisor and the embedded broker."""
