"""Rasterisation of batches into an HDR target."""
