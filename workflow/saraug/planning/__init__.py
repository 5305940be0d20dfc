"""From config to the artifacts that it asks for. Imports nothing heavy."""
