"""These modules do a pass's arithmetic in 8-bit integers."""
