"""The provider's part in a job."""
