"""Learning samples: storm histories, features, splits and scaling."""
