"""One function per command: read, call the stages, write."""
