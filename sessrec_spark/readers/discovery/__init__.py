"""Which files an input holds: listings, date partitions and the versions of lake tables."""
