"""The method interface, and the loading, configuration and identification of methods."""
