"""The parts of the book. `pages` writes what Sphinx reads, and `conf` configures Sphinx."""
