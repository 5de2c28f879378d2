"""One role a host: joining, certificates, checks, and the files for Compose and Besu."""
