"""CSV, workbooks and JSON, each read as a stream of records that hold only text."""
