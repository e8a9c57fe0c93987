"""Plotting functions that several lessons share: `tables`, `diagrams`, `scenes` and `charts`."""
