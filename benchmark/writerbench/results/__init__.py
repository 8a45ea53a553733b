"""Results: their schema, their storage, and the regression check against pinned scores."""
