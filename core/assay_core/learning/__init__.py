"""Features, learners and the model file."""
