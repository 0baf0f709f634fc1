"""The strict check: the catalog, the probe and the importer, without a bus."""
