"""The public data sets, one declaration per module. They are registered as entry points, like third-party ones."""
