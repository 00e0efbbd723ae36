"""The RNA properties saved in .blend files. Stored names and enum numbers never change."""
