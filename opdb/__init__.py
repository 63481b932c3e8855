"""What is right: operators, references, inputs, the judge and result records."""
