"""Lesson 16's debugging cases. `faulty_pipelines` and `cases` contain the answers; the rest does not."""
