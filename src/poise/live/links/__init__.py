"""The ways to reach a real device. None connects before it is asked to."""
