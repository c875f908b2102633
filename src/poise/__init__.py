"""Learn a feedback controller for a real plant from minutes of data."""
