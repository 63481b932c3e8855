"""For each optional argument, settings that should change the result, in a module's `OPTIONS`."""
