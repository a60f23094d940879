"""Where the pickles of release 0.2 look for a class that has moved."""
