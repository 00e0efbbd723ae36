"""Arrays, matrices and settings to an image. Uses gpu and numpy; no bpy."""
