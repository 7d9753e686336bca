"""HTML pages, text tables and tree drawings."""
