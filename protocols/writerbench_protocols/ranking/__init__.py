"""Rank computation: an exact path that sorts full rows and a fast tiled path, both behind `ranker.rank_queries`.

Terms used throughout this package:

- A query's *gallery* is the set of pages that it is ranked against.
- Its *relevant pages* are the gallery pages of its writer. Its *negatives* are the other gallery pages.
- Blank pages take no part in the distance comparisons. They tie at the end of every ranking.
"""
