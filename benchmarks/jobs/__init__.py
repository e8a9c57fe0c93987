"""One module per topic. Its `generate_jobs(input_directory)` writes the inputs there, and yields `Job`s."""
