"""Read tables as instruments and people save them."""
