"""Paper, type and layout; printing parts, and binding them into one PDF."""
