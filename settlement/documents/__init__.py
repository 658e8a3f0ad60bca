"""Invoices and credit notes: their numbers, their words and their PDFs."""
