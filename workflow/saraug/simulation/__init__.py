"""A seeded SAR simulator that writes files in the layouts of the real data sets."""
