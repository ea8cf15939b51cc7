"""Finding lesions, fitting them through the blur, and saying how sure the fits are."""
