"""The manual's pictures, one module for each page. A module's `pictures()` yields each name with its figure."""
