"""Raw logs in any format, read into one table of checked clicks."""
