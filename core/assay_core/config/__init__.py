"""What a member keeps in its home folder."""
