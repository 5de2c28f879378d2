"""Ways to combine the providers' releases: plain, masked and robust."""
