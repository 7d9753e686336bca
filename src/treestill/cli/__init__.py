"""The command line: thin wrappers over the library, which they import only when they run."""
