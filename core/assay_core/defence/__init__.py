"""The defence against poisoned releases. Every decision is a pure function of the transcript."""
