"""Data set file formats: `listing` finds chip files and their labels, and `pixels` decodes them."""
