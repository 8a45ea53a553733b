"""The runner: it plans the training data, fits methods, embeds pages, and yields results."""
