"""Interactive lesson widgets.

Each widget's module has a `show_<name>_widget()`. `interactive`, `canvas` and `samples` are shared.
"""
