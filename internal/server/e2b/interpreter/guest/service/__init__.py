"""The service: contexts behind HTTP."""
