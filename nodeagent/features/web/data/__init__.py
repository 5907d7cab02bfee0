"""What the pages ask for, one module for each kind of page."""
