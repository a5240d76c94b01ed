"""What did the user type? A file per command, which imports the library only when it runs."""
