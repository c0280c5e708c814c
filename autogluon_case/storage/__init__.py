"""These modules store our objects as plain, versioned state."""
