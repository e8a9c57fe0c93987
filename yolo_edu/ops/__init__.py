"""Operations on boxes and images, for NumPy arrays and torch tensors alike. Nothing here imports torch."""
