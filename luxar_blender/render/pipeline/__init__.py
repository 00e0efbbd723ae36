"""The passes of a frame, from draw items to a render result."""
