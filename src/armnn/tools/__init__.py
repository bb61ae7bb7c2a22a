"""What is built on top of sessions: the command line and tuning."""
