"""Reading files, and describing them in manifests."""
