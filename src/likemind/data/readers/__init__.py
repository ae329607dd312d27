"""From files, folders and archives to tables."""
