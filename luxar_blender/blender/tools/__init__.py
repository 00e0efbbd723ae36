"""Figure operations shared by the interface, the API and the command line."""
