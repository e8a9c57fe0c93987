"""Generating, checking and splitting datasets."""
