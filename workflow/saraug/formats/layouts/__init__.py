"""Data set layouts: where labels, splits and boxes are stored. Planning imports these, so none may import NumPy."""
