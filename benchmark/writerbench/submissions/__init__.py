"""Readers and validation of submitted files: embeddings, distance matrices and ranked lists."""
