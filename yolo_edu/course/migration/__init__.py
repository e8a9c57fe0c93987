"""Migration of a learner's notebooks and saved answers to the current edition of the lessons.

`notebook` and `answers` are the entry points. `data/renames-N.toml` records each revision of the API's names.
"""
