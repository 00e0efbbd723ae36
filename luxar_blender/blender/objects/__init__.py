"""Luxar objects in a .blend file: store paths, placement, hierarchy and lookup."""
