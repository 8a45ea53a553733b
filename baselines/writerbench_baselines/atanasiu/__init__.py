"""Atanasiu, Likforman-Sulem and Vincent 2011: writer retrieval by the orientation of the contour."""
