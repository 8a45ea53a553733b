"""Fiel and Sablatnig 2015: writer identification and retrieval with a convolutional network."""
