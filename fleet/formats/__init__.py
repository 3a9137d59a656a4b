"""What is stored or sent, typed and versioned. No I/O."""
