"""Render results as leaderboards (text, Markdown, LaTeX, CSV, JSON and HTML), comparisons and charts."""
