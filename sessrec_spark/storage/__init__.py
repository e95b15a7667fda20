"""Files and folders, wherever they live: listing inputs, reading text, and safe outputs."""
