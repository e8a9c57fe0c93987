"""The lessons' figures, one module per lesson, which keeps the plotting code out of the notebooks."""
