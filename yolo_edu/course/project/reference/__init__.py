"""The reference project. `assembly` copies these files, and makes their relative imports absolute."""
