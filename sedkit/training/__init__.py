"""Fitting networks: data, augmentations, methods and the one Lightning module."""
