"""The seeded fault run: services as separate processes under load, checked against an independent model."""
