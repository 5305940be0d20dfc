"""Steps that map chip sets to chip sets, one module per step."""
