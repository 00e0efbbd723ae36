"""The open stores, and the attributes that objects inherit."""
