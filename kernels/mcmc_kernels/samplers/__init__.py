"""One transition kernel a file. Each is a routine that advances a `Point` by one step."""
