"""One file for each member."""
