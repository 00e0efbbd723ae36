"""What an import will create, computed without changing the file."""
