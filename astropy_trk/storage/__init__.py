"""Version 1 of the file that holds a result. docs/files.rst describes it."""
