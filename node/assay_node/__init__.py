"""The provider: data sets, policy, the one door and the worker."""
