"""The messages of a job, its transcript and its replay."""
