"""Checking a history, a job and a transcript. Nothing here takes the chain's word."""
