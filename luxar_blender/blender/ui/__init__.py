"""The sidebar, the Render properties and the operators behind their buttons."""
