"""The provider: data sets, policy, the privacy filter and the worker."""
