"""Guarded HTTP: every request that disthealth makes goes through `web.Web`."""
