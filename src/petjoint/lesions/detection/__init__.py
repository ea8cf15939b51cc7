"""Which regions are lesions, and a first outline of each."""
