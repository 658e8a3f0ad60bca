"""Read the files that people have into the database. Start at `files.import_file`."""
