"""Generators of the manual's pages and pictures. They are not part of the package."""
