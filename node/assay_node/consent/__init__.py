"""The owner's policy, and whether the provider takes part in a job."""
