"""Protocol definitions: one module of protocols and published results for each data set."""
