"""From labelled images to batches: transforms, the two Datasets and the collate function."""
