"""What is done with one device at the bench."""
