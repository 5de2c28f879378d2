"""What a training job does first when it has a horizon or a window: it turns rows into examples."""
