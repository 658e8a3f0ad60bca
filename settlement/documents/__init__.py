"""What customers and accountants receive: PDFs, mail and registers. No database access."""
