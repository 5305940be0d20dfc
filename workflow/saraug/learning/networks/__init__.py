"""One module per architecture, each with `build(class_count, crop_px, dropout)`. `settings/networks.py` lists them."""
