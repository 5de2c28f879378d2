"""What all other layers use: errors, hashing, disk and exact arithmetic."""
