"""Converts draw items to OpenVDB volumes that emit and absorb as the items do."""
