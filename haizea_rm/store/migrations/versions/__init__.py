"""One module for each format version. A released one is never changed."""
