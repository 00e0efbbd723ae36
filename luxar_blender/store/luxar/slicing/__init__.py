"""Reading a 3D slice of an nD leaf."""
