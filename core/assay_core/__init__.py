"""What every role shares: protocol, chain client, data, privacy, learning and defence."""
