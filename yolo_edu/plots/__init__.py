"""Plots of images, boxes and metrics, in one colorblind-safe style."""
