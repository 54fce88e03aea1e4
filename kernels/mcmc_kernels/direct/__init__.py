"""Independent draws: tables to draw from, proposals, and the accept-reject loop."""
