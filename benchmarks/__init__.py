"""Benchmarks. Opacus installs a package of this name, which would hide a bare folder."""
