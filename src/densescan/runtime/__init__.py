"""What the other layers run on: the compiler and its cache, threads, arrays and files."""
