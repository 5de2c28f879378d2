"""Finding the data sets that fit a phrase or a file."""
