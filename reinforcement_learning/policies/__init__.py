"""Finding and playing a POLICY. Nothing here imports torch unless the POLICY needs it."""
