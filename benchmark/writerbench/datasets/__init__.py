"""Data set loading: public data sets in their distributed layout, custom data, and the built-in synthetic set."""
