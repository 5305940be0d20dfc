"""One module per out-of-distribution (OOD) detector. `settings/learning.py` lists their classes and options."""
