"""A whole network on one machine: a process, a key and a folder for each member."""
