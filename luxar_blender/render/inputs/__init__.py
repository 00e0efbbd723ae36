"""The renderer's input types. Importing them needs no GPU."""
