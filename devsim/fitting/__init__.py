"""Fit a model to measurements, and judge the fit."""
