"""The public functions that compose the layers below. Only they write reports."""
