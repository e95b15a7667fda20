"""From a raw log's records to typed clicks, in the format that its protocol states."""
