"""Speed and memory, measured on whole processes over loopback. Run with `make bench`."""
