"""The methods that ship with writerbench. They are registered through entry points, like third-party methods."""
