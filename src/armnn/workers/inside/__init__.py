"""What runs in the worker process. The host imports none of it."""
