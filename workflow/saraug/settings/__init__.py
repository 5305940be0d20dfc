"""The config schema: field definitions and validation."""
