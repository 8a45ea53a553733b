"""Search in a corpus of pages, without a protocol: the corpus, its index, queries and their calibration."""
