"""What is made of finished results: comparisons and exports. Nothing here decides a verdict."""
