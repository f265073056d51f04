"""Results as plain data: the record, its file, and the migration of earlier formats."""
