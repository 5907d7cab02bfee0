"""The recording's files. This package keeps records within a size and an age, and knows nothing of pods."""
