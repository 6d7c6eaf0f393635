"""One short file per step of the pipeline. No guard imports another."""
