"""What the tasks have in common: settings, sources of data, splits, batches and stored networks."""
