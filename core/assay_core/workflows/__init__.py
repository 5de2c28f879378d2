"""The kinds of job, each in a folder of its own."""
