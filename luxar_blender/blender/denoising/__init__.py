"""Denoising frames that Cycles has rendered."""
