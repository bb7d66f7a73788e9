"""What ``explain`` says of one document."""
