"""Files and values that users write or export: YAML, tables, times and numbers."""
