"""Optional parts, each of which imports the library that it is for."""
