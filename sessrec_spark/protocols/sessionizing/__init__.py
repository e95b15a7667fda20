"""From a log's clicks to its sessions: checked, gathered and filtered. Start at pipeline.py."""
