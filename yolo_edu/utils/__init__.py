"""Utilities that are independent of object detection: errors, atomic writes, threads, parsing and colors."""
