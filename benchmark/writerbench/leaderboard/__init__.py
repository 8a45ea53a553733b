"""A public leaderboard: its repository, its entries and their validation, and the static site."""
