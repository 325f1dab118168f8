"""What each command does. The command line and the Python calls both come here."""
