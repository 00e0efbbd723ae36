"""Byte access to a store: a directory, an archive or an HTTP server."""
