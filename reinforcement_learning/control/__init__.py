"""Controls: who is asked, which answers are legal, and how answers become Flatland's actions."""
